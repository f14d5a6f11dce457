#include "lib/index/hiding.h"

#include "lib/base/key_set.h"
#include "lib/base/log.h"
#include "lib/base/random.h"
#include "lib/index/commit.h"
#include "lib/index/folder_columns.h"
#include "lib/index/hidden_format.h"
#include "lib/index/hidden_writer.h"
#include "lib/index/key.h"
#include "lib/index/locate.h"
#include "lib/rows/collation.h"
#include "lib/rows/wire.h"

#include <inttypes.h>

enum { MAX_FAILURES = 4 };

rap_status rap_hiding_open(const rap_catalog *catalog, const rap_context *context, const char *name,
                           rap_arena *arena, rap_hiding_state *out) {
    const rap_version *version;
    RAP_TRY(rap_hidden_list_find(catalog, context, name, NULL, arena, &out->list));
    RAP_TRY(rap_catalog_latest(catalog, context, name, arena, &version));
    RAP_TRY(rap_hidden_list_check_key(out->list, version));
    return rap_snapshot_open(catalog, context, version, arena, &out->snapshot);
}

const rap_file *rap_hiding_find_incomplete(const rap_hidden_list *list,
                                           const rap_snapshot *snapshot) {
    for (size_t rank = 0; rank < snapshot->file_count; rank++)
        if (!rap_hidden_list_explains(list, snapshot->files[rank].file))
            return snapshot->files[rank].file;
    return NULL;
}

/* ---- Keys ---- */

/* Unlike a lookup's key, this one must also match the rows of later files, which may widen an
 * integer column. */
static rap_status encode_part(const rap_version *version, const rap_path *path, rap_literal literal,
                              rap_arena *scratch, rap_buffer *out) {
    rap_field field = *path->field;
    if (field.kind == RAP_KIND_INT && !field.duration && !field.period) {
        field.bits = 128;
        field.is_unsigned = false;
    }
    rap_value value;
    int excess = field.kind == RAP_KIND_NULL;
    if (!excess)
        RAP_TRY(rap_collation_parse(scratch, &field, literal, RAP_LITERAL_MATCH, &value, &excess));
    if (excess)
        return rap_fail(RAP_INVALID_ARGUMENT, "the column %s, of type %s, cannot hold that value",
                        path->text, rap_field_type_name(scratch, path->field));
    const rap_folder_column *folders = rap_folder_column_of_key(version, path);
    size_t place = folders ? rap_folder_column_locate(folders, value.bytes, &excess) : 0;
    if (folders && !excess) value.bytes = folders->values[place];
    rap_key_put(out, &field, value);
    return RAP_OK;
}

static rap_status encode_key(const rap_version *version, const rap_path *paths,
                             const Rap__V1__Key *key, rap_arena *scratch, rap_buffer *out) {
    size_t count = version->dataset.key.count;
    rap_literal *literals = RAP_NEW(scratch, rap_literal, count);
    RAP_TRY(rap_wire_read_key(scratch, key, count, literals));
    for (size_t i = 0; i < count; i++)
        RAP_TRY(encode_part(version, &paths[i], literals[i], scratch, out));
    if (out->size <= RAP_KEY_MAX_SIZE) return RAP_OK;
    return rap_fail(RAP_INVALID_ARGUMENT, "a key may take at most %zu bytes, but this takes %zu",
                    RAP_KEY_MAX_SIZE, out->size);
}

typedef struct {
    rap_hidden_hash hash;
    rap_bytes key;
} hashed_key;

typedef RAP_VECTOR(hashed_key) hashed_keys;

typedef RAP_VECTOR(rap_hidden_hash) hash_list;

static rap_hidden_hash hash_form(const rap_hidden_list_draft *list, rap_hidden_form form,
                                 rap_bytes key) {
    RAP_BUFFER(buffer);
    return rap_hidden_hash_of(list->secret, rap_hidden_form_of(list->key, form, key, &buffer));
}

/* Appends the list's hashes that hide an encoded key. */
static void find_hashes(const rap_hidden_list_draft *list, rap_bytes key, rap_arena *arena,
                        hash_list *out) {
    for (size_t i = 0; i <= list->forms.count; i++) {
        rap_hidden_hash hash = hash_form(list, i ? list->forms.items[i - 1] : 0, key);
        if (rap_hidden_hashes_hold(list->hashes, hash)) *RAP_PUSH(arena, out) = hash;
    }
}

/* The next list, with no changes yet. One with no keys binds nothing, so the next starts afresh. */
static rap_status start_draft(const rap_hiding_state *state, const rap_context *context,
                              rap_arena *arena, rap_hidden_list_draft *out) {
    const rap_hidden_list *list = out->base = state->list;
    uint8_t *secret = RAP_NEW(arena, uint8_t, RAP_HIDDEN_SECRET_SIZE);
    rap_random_fill(secret, RAP_HIDDEN_SECRET_SIZE);
    out->secret = rap_hidden_list_count(list) ? list->secret : secret;
    if (rap_hidden_list_count(list)) out->forms = list->forms;
    RAP_TRY(rap_hidden_list_key_of(state->snapshot.version, arena, &out->key));
    return rap_hidden_list_hashes(list, context, arena, &out->hashes);
}

/* Gives the form that keys are now hidden in, and adds it to the list's. */
static rap_hidden_form take_form(const rap_version *version, const rap_path *paths,
                                 rap_arena *arena, rap_hidden_forms *forms) {
    rap_hidden_form form = 0;
    for (size_t i = version->dataset.key.count; i--;)
        form = form << 1 | (rap_folder_column_of_key(version, &paths[i]) != NULL);
    bool is_known = !form;
    rap_hidden_form *all = RAP_NEW(arena, rap_hidden_form, forms->count + 1);
    for (size_t i = 0; i < forms->count; i++) is_known |= (all[i] = forms->items[i]) == form;
    all[forms->count] = form;
    *forms = (rap_hidden_forms){all, forms->count + !is_known};
    return form;
}

/* Gives the request's keys in the order of their hashes, each once. */
static rap_status hash_keys(const rap_snapshot *snapshot, rap_hidden_list_draft *list,
                            const rap_hiding_request *request, rap_arena *arena, hashed_keys *out,
                            rap_hidden_form *form) {
    const rap_version *version;
    const rap_path *paths;
    RAP_TRY(rap_folder_columns_find(snapshot, arena, &version));
    RAP_TRY(rap_locate_paths(version, version->dataset.key, arena, &paths));
    *form = take_form(version, paths, arena, &list->forms);
    hashed_key *keys = RAP_NEW_RAW(arena, hashed_key, request->key_count);
    RAP_ARENA(scratch);
    RAP_BUFFER(encoded);
    for (size_t i = 0; i < request->key_count; i++, rap_arena_reset(&scratch)) {
        encoded.size = 0;
        RAP_TRY(rap_status_prefix(encode_key(version, paths, request->keys[i], &scratch, &encoded),
                                  "dataset %s: key %zu", version->name, i + 1));
        keys[i].key = rap_arena_copy(arena, rap_buffer_bytes(&encoded));
        keys[i].hash = hash_form(list, *form, keys[i].key);
    }
    rap_sort(keys, request->key_count, sizeof *keys, rap_hidden_hash_compare);
    *out = (hashed_keys){keys, 0, request->key_count};
    for (size_t i = 0; i < request->key_count; i++)
        if (!out->count || rap_hidden_hash_compare(&keys[i], &keys[out->count - 1]) != 0)
            keys[out->count++] = keys[i];
    return RAP_OK;
}

rap_status rap_hiding_find(const rap_hiding_state *state, const rap_context *context,
                           const rap_hiding_request *request, rap_arena *arena,
                           rap_hidden_hashes *out) {
    RAP_ARENA(scratch);
    rap_hidden_list_draft list = {0};
    hashed_keys keys;
    RAP_TRY(start_draft(state, context, &scratch, &list));
    RAP_TRY(hash_keys(&state->snapshot, &list, request, &scratch, &keys, &(rap_hidden_form){0}));
    hash_list found = {0};
    for (size_t i = 0; i < keys.count; i++) find_hashes(&list, keys.items[i].key, arena, &found);
    rap_sort(found.items, found.count, sizeof *found.items, rap_hidden_hash_compare);
    *out = (rap_hidden_hashes){found.items, 0};
    for (size_t i = 0; i < found.count; i++)
        if (!i || rap_hidden_hash_compare(&found.items[i], &found.items[out->count - 1]) != 0)
            found.items[out->count++] = found.items[i];
    return RAP_OK;
}

/* ---- Changes ---- */

typedef struct {
    const rap_hiding_state *state;
    rap_hidden_list_draft draft;
    rap_buffer *added; /* The new owners in each file, by rank. */
    rap_buffer last_key;
    hash_list last_hashes;
    rap_key_set with_rows; /* The keys that have been given rows. */
    rap_arena arena;
} list_change;

static void free_change(list_change *self) {
    for (size_t rank = 0; self->added && rank < self->state->snapshot.file_count; rank++)
        rap_buffer_free(&self->added[rank]);
    rap_buffer_free(&self->last_key);
    rap_key_set_free(&self->with_rows);
    rap_arena_free(&self->arena);
}

static rap_status start_change(list_change *self, const rap_context *context) {
    self->added = RAP_NEW(&self->arena, rap_buffer, self->state->snapshot.file_count);
    return start_draft(self->state, context, &self->arena, &self->draft);
}

static rap_status add_owner(void *state, rap_bytes key, uint32_t rank, rap_row_runs rows) {
    list_change *self = state;
    if (!rap_bytes_equal(key, rap_buffer_bytes(&self->last_key))) {
        self->last_key.size = 0;
        rap_buffer_put_bytes(&self->last_key, key);
        self->last_hashes.count = 0;
        find_hashes(&self->draft, key, &self->arena, &self->last_hashes);
        rap_key_set_add(&self->with_rows, key);
    }
    for (size_t i = 0; i < self->last_hashes.count; i++)
        rap_hidden_owners_put(&self->added[rank], self->last_hashes.items[i], rows);
    return RAP_OK;
}

/* The new list covers the latest version's files that the old one did, and with `knows_all` the
 * others too. A search of entries misses the rows that were erased from them, so it leaves out a
 * file that has any which the old list does not hold. */
static rap_status write_change(list_change *self, const rap_catalog *catalog,
                               const rap_context *context, bool knows_all, bool *is_latest) {
    const rap_snapshot *snapshot = &self->state->snapshot;
    rap_hidden_list_draft *draft = &self->draft;
    draft->files = RAP_NEW(&self->arena, rap_hidden_file_draft, snapshot->file_count);
    for (size_t rank = 0; draft->hashes.count && rank < snapshot->file_count; rank++) {
        const rap_file *file = snapshot->files[rank].file;
        const rap_hidden_file *kept = rap_hidden_list_find_file(draft->base, file);
        if (kept ? rap_hidden_list_explains(draft->base, file)
                 : knows_all && !file->omission.row_count)
            draft->files[draft->file_count++] = (rap_hidden_file_draft){
                rap_file_content_id(file), kept, rap_buffer_bytes(&self->added[rank])};
    }
    return rap_hidden_list_write(catalog, context, snapshot->version->name, draft, is_latest);
}

/* Release 0.1 knows of no list, so a version in a later format is put in its way. */
static rap_status leave_format_1(const rap_catalog *catalog, const rap_context *context,
                                 const rap_version *latest) {
    RAP_ARENA(scratch);
    rap_version draft = *latest;
    draft.operation = RAP_OPERATION_COMPACT;
    return rap_catalog_append(catalog, context, latest, draft, &scratch,
                              &(const rap_version *){NULL});
}

/* Leaves out the keys that the list has in a form that stands for all the spellings that `form`
 * does. */
static void drop_hidden(const rap_hidden_list_draft *list, rap_hidden_form form,
                        hashed_keys *keys) {
    size_t count = 0;
    for (size_t i = 0; i < keys->count; i++) {
        bool is_held = false;
        for (size_t j = 0; !is_held && j < list->forms.count; j++) {
            rap_hidden_form other = list->forms.items[j];
            is_held =
                (other & form) == form &&
                rap_hidden_hashes_hold(list->hashes, hash_form(list, other, keys->items[i].key));
        }
        if (!is_held) keys->items[count++] = keys->items[i];
    }
    keys->count = count;
}

static rap_status try_add(const rap_catalog *catalog, const rap_context *context,
                          const rap_hiding_state *state, const rap_hiding_request *request,
                          rap_hiding_outcome *out, bool *is_done) {
    RAP_CLEANUP(free_change) list_change self = {.state = state};
    hashed_keys keys;
    rap_hidden_form form;
    RAP_TRY(start_change(&self, context));
    RAP_TRY(hash_keys(&state->snapshot, &self.draft, request, &self.arena, &keys, &form));
    if (state->snapshot.version->format == 1)
        return leave_format_1(catalog, context, state->snapshot.version);

    drop_hidden(&self.draft, form, &keys);
    rap_hidden_hashes old = self.draft.hashes;
    rap_hidden_hash *all = RAP_NEW_RAW(&self.arena, rap_hidden_hash, old.count + keys.count);
    rap_bytes *fresh = RAP_NEW_RAW(&self.arena, rap_bytes, keys.count);
    size_t count = 0, fresh_count = 0;
    for (size_t i = 0, j = 0; i < old.count || j < keys.count;) {
        int order = j == keys.count  ? -1
                    : i == old.count ? 1
                                     : rap_hidden_hash_compare(&old.items[i], &keys.items[j]);
        if (order > 0) fresh[fresh_count++] = keys.items[j].key;
        all[count++] = order > 0 ? keys.items[j].hash : old.items[i];
        i += order <= 0;
        j += order >= 0;
    }
    if (count > RAP_HIDING_MAX_KEYS)
        return rap_status_with_hint(rap_fail(RAP_RESOURCE_EXHAUSTED,
                                             "a dataset may have at most %d hidden keys",
                                             RAP_HIDING_MAX_KEYS),
                                    "unhide those whose rows have left the lake");
    self.draft.hashes = (rap_hidden_hashes){all, count};
    out->changed = RAP_MAX(out->changed, fresh_count);
    out->hidden = count;
    *is_done = !fresh_count;
    if (*is_done) return RAP_OK;
    RAP_TRY(rap_hidden_rows_probe(catalog, context, &state->snapshot, fresh, fresh_count, add_owner,
                                  &self));
    out->without_rows = fresh_count - rap_key_set_count(&self.with_rows);
    return write_change(&self, catalog, context, !old.count, is_done);
}

rap_status rap_hiding_add(const rap_catalog *catalog, const rap_context *context,
                          const rap_hiding_request *request, rap_hiding_outcome *out) {
    *out = (rap_hiding_outcome){0};
    bool is_done = false;
    for (int failures = 0; !is_done;) {
        RAP_ARENA(arena);
        rap_hiding_state state;
        rap_status status = rap_hiding_open(catalog, context, request->name, &arena, &state);
        if (!status) status = try_add(catalog, context, &state, request, out, &is_done);
        /* With a short --retain, a commit can delete the parts that were being read. */
        if (status && (rap_status_code(status) != RAP_DATA_LOSS || ++failures == MAX_FAILURES))
            return status;
        rap_status_free(status);
    }
    return RAP_OK;
}

void rap_hiding_warn(const rap_hiding_outcome *outcome) {
    if (!outcome->without_rows) return;
    RAP_ARENA(scratch);
    RAP_LOG(RAP_LOG_WARNING, NULL,
            rap_arena_format(&scratch,
                             "%" PRIu64 " of the new keys matched no row; in text, letter case, "
                             "spaces, quotes and commas count as part of a key",
                             outcome->without_rows));
}

rap_status rap_hiding_remove(const rap_catalog *catalog, const rap_context *context,
                             const rap_hiding_state *state, rap_hidden_hashes leaving,
                             bool *is_latest) {
    RAP_CLEANUP(free_change) list_change self = {.state = state, .draft.leaving = leaving};
    RAP_TRY(start_change(&self, context));
    rap_hidden_hashes old = self.draft.hashes;
    rap_hidden_hash *kept = RAP_NEW_RAW(&self.arena, rap_hidden_hash, old.count);
    self.draft.hashes = (rap_hidden_hashes){kept, 0};
    for (size_t i = 0; i < old.count; i++)
        if (!rap_hidden_hashes_hold(leaving, old.items[i]))
            kept[self.draft.hashes.count++] = old.items[i];
    return write_change(&self, catalog, context, false, is_latest);
}

static bool can_cover_more(const rap_hiding_state *state) {
    for (size_t rank = 0; rank < state->snapshot.file_count; rank++) {
        const rap_file *file = state->snapshot.files[rank].file;
        if (!file->omission.row_count && !rap_hidden_list_find_file(state->list, file)) return true;
    }
    return false;
}

rap_status rap_hiding_cover(const rap_catalog *catalog, const rap_context *context,
                            const char *name) {
    for (bool is_done = false; !is_done;) {
        RAP_ARENA(arena);
        rap_hiding_state state;
        RAP_TRY(rap_hidden_list_find(catalog, context, name, NULL, &arena, &state.list));
        if (!rap_hidden_list_count(state.list)) return RAP_OK;
        RAP_TRY(rap_hiding_open(catalog, context, name, &arena, &state));
        if (!rap_hidden_list_count(state.list) || !can_cover_more(&state)) return RAP_OK;
        RAP_CLEANUP(free_change) list_change self = {.state = &state};
        RAP_TRY(start_change(&self, context));
        RAP_TRY(
            rap_hidden_rows_scan(catalog, context, &state.snapshot, state.list, add_owner, &self));
        RAP_TRY(write_change(&self, catalog, context, true, &is_done));
    }
    return RAP_OK;
}
