#include "lib/index/locate.h"

typedef RAP_VECTOR(rap_located) located_list;
typedef RAP_VECTOR(rap_locate_note) note_list;

static int compare_starts(const void *a, const void *b) {
    return rap_position_compare(((const rap_located *)a)->start, ((const rap_located *)b)->start);
}

static void lower_frontier(rap_locate_reply *reply, rap_position frontier) {
    if (reply->is_complete || rap_position_compare(frontier, reply->frontier) < 0) {
        reply->frontier = frontier;
    }
    reply->is_complete = false;
}

/* Each shard sends enough rows for the whole request. No key is in two shards, so the list can be
 * cut between any two keys. */
static size_t count_needed(const rap_locate_request *request, const located_list *items,
                           rap_locate_reply *out) {
    uint64_t expected = 0, rows = 0;
    for (size_t i = 0; i < items->count; i++) {
        const rap_located *item = &items->items[i];
        if (!out->is_complete && rap_position_compare(item->start, out->frontier) >= 0) return i;
        bool is_enough = expected >= request->wanted_rows || rows >= request->max_rows;
        if (i && is_enough && !rap_bytes_equal(item->start.key, item[-1].start.key)) {
            lower_frontier(out, (rap_position){.key = item->start.key});
            return i;
        }
        expected += item->expected_rows;
        rows += rap_row_runs_total(item->slice.rows);
    }
    return items->count;
}

/* Notes past the frontier would claim reads that may never be made. */
static void add_notes(rap_arena *arena, const rap_locate_reply *reply,
                      const rap_locate_reply *whole, note_list *notes) {
    for (size_t i = 0; i < reply->note_count && notes->count < RAP_LOCATE_MAX_NOTES; i++) {
        rap_locate_note note = reply->notes[i];
        bool is_past = !whole->is_complete &&
                       rap_position_compare((rap_position){.key = note.key}, whole->frontier) >= 0;
        if (is_past && note.outcome <= RAP_OUTCOME_COVERED) {
            note.outcome = RAP_OUTCOME_PRUNED_BY_LIMIT;
        }
        *RAP_PUSH(arena, notes) = note;
    }
}

void rap_locate_merge(const rap_locate_request *request, const rap_locate_reply *replies,
                      size_t reply_count, rap_arena *arena, rap_locate_reply *out) {
    if (reply_count == 1) {
        *out = replies[0];
        return;
    }
    uint8_t *undecided = RAP_NEW(arena, uint8_t, request->filter.count);
    located_list items = {0};
    *out = (rap_locate_reply){.is_complete = true, .has_total = true, .undecided = undecided};
    for (const rap_locate_reply *reply = replies; reply < replies + reply_count; reply++) {
        for (size_t i = 0; i < reply->count; i++) *RAP_PUSH(arena, &items) = reply->items[i];
        for (size_t i = 0; i < request->filter.count; i++) undecided[i] |= reply->undecided[i];
        if (!reply->is_complete) lower_frontier(out, reply->frontier);
        out->has_total &= reply->has_total;
        out->total_rows += reply->total_rows;
    }
    rap_sort(items.items, items.count, sizeof *items.items, compare_starts);
    out->items = items.items;
    out->count = count_needed(request, &items, out);

    note_list notes = {0};
    for (size_t i = 0; i < reply_count; i++) add_notes(arena, &replies[i], out, &notes);
    out->notes = notes.items;
    out->note_count = notes.count;
}

rap_status rap_locate_paths(const rap_version *version, rap_names names, rap_arena *arena,
                            const rap_path **out) {
    rap_path *paths = RAP_NEW(arena, rap_path, names.count);
    for (size_t i = 0; i < names.count; i++) {
        RAP_TRY(rap_path_resolve(arena, version->schema, names.items[i], &paths[i]));
    }
    *out = paths;
    return RAP_OK;
}
