/* Walks the entries of some keys, or of a range, over all the sources of an index. */
#include "shard/store/view.h"

typedef struct {
    rap_open_view *view;
    const rap_context *context;
    rap_entry_sources sources;
    rap_entry_visitor visit;
    void *state;
    bool has_stopped;
} walk;

static rap_status visit_chunk(walk *self, size_t key_index, const rap_entry_source *source,
                              rap_chunk chunk) {
    const rap_fragment *fragment = &source->part->fragment;
    rap_found_entry found = {.key_index = key_index, .key = chunk.key};
    rap_chunk_reader entries = {.reader = rap_reader_of(chunk.entries)};
    while (!self->has_stopped && rap_chunk_next(&entries, fragment->file_count)) {
        found.rank = source->ranks[entries.ordinal];
        if (found.rank == RAP_NO_FILE) continue;
        rap_status status = rap_entry_parse(entries.entry, &found.entry);
        if (status) return rap_status_prefix(status, "%s", fragment->source.url);
        RAP_TRY(self->visit(self->state, &found, &self->has_stopped));
    }
    return entries.reader.failed ? rap_fragment_fail_entries(fragment) : RAP_OK;
}

/* ---- Keys ---- */

static rap_status check_keys_are_ours(const rap_open_view *view, const rap_bytes *keys,
                                      size_t count) {
    const rap_view_home *home = view->home;
    for (size_t i = 0; i < count && home->shard_count > 1; i++)
        if (!rap_buckets_hold(home->buckets, rap_key_bucket(keys[i])))
            return rap_fail(RAP_FAILED_PRECONDITION, "shard %u/%u was asked for another's key",
                            home->shard, home->shard_count);
    return RAP_OK;
}

/* A probe ends early only by failing, so a stop is a failure that the caller drops. */
static rap_status visit_probed(void *state, size_t key, size_t fragment, rap_chunk chunk) {
    walk *self = state;
    RAP_TRY(visit_chunk(self, key, &self->sources.items[fragment], chunk));
    return self->has_stopped ? rap_fail(RAP_CANCELLED, "the walk has stopped") : RAP_OK;
}

static rap_status walk_keys(walk *self, const rap_bytes *keys, size_t key_count) {
    RAP_ARENA(scratch);
    const rap_fragment **fragments = RAP_NEW(&scratch, const rap_fragment *, self->sources.count);
    for (size_t i = 0; i < self->sources.count; i++)
        fragments[i] = &self->sources.items[i].part->fragment;
    rap_status status = rap_fragment_probe(fragments, self->sources.count, self->context, keys,
                                           key_count, visit_probed, self);
    if (!self->has_stopped || rap_status_code(status) != RAP_CANCELLED) return status;
    rap_status_free(status);
    return RAP_OK;
}

rap_status rap_view_visit_keys(const rap_view *view, const rap_context *context, size_t index,
                               const rap_bytes *keys, size_t key_count, rap_entry_visitor visit,
                               void *state) {
    walk self = {rap_open_view_of(view), context, .visit = visit, .state = state};
    RAP_TRY(check_keys_are_ours(self.view, keys, key_count));
    rap_status status = rap_open_view_sources(self.view, context, index, &self.sources);
    if (!status) status = walk_keys(&self, keys, key_count);
    return rap_view_explain_failure(self.view->home, context, view->version, status);
}

/* ---- Ranges ---- */

static rap_status walk_range(walk *self, rap_key_range range) {
    RAP_ARENA(scratch);
    rap_chunk_cursor **cursors = RAP_NEW(&scratch, rap_chunk_cursor *, self->sources.count);
    for (size_t i = 0; i < self->sources.count; i++)
        cursors[i] = rap_fragment_scan_range(&self->sources.items[i].part->fragment, self->context,
                                             self->view->home->buckets, range, &scratch);
    rap_chunk_merge *merge =
        rap_chunk_merge_new(&scratch, cursors, self->sources.count,
                            range.descending ? RAP_BY_KEY_DESCENDING : RAP_BY_KEY);
    RAP_BUFFER(last_key);
    for (size_t key_count = 0; !self->has_stopped;) {
        rap_chunk chunk;
        RAP_TRY(merge->cursor.next(&merge->cursor, &chunk));
        if (!chunk.key.size) break;
        if (!rap_bytes_equal(chunk.key, rap_buffer_bytes(&last_key))) {
            if (++key_count % 1024 == 0) RAP_TRY(rap_context_check(self->context));
            last_key.size = 0;
            rap_buffer_put_bytes(&last_key, chunk.key);
        }
        RAP_TRY(visit_chunk(self, key_count - 1, &self->sources.items[merge->source], chunk));
    }
    return RAP_OK;
}

rap_status rap_view_visit_range(const rap_view *view, const rap_context *context, size_t index,
                                rap_key_range range, rap_entry_visitor visit, void *state) {
    walk self = {rap_open_view_of(view), context, .visit = visit, .state = state};
    rap_status status = rap_open_view_sources(self.view, context, index, &self.sources);
    if (!status) status = walk_range(&self, range);
    return rap_view_explain_failure(self.view->home, context, view->version, status);
}
