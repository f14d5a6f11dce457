#include "lib/index/hidden_list.h"

#include "lib/index/hidden_format.h"
#include "lib/rows/path.h"
#include "lib/rows/schema.h"
#include "lib/store/store.h"

#include <glib.h>
#include <xxhash.h>

enum { TRAILER_SIZE = 16 };

/* The fast hashes stand apart, so that a search for an absent key touches few cache lines. */
typedef struct {
    size_t count;
    rap_hidden_hash *hashes;
    uint32_t tags[];
} hash_block;

typedef struct {
    rap_hidden_list list;
    rap_arena arena;
    const char *identity;
    unsigned block_bits;
    rap_block_location *locations;
    hash_block *_Atomic *blocks;
    rap_row_set *_Atomic *rows; /* For each file. */
    atomic_bool has_all_blocks;
} open_list;

static open_list *open_list_of(const rap_hidden_list *list) {
    return (open_list *)list;
}

/* ---- Opening ---- */

static void clear_list(void *object) {
    open_list *self = object;
    for (size_t i = 0; self->blocks && i < (size_t)1 << self->block_bits; i++) {
        if (self->blocks[i]) free(self->blocks[i]->hashes);
        free(self->blocks[i]);
    }
    for (size_t i = 0; self->rows && i < self->list.file_count; i++) free(self->rows[i]);
    rap_arena_free(&self->arena);
}

static void release(void *list) {
    g_atomic_rc_box_release_full(list, clear_list);
}

const rap_hidden_list *rap_hidden_list_hold(rap_arena *arena, const rap_hidden_list *list) {
    if (list) rap_arena_defer(arena, release, g_atomic_rc_box_acquire(open_list_of(list)));
    return list;
}

static void read_files(open_list *self, rap_reader *reader) {
    size_t count = rap_reader_count(reader);
    rap_hidden_file *files = RAP_NEW(&self->arena, rap_hidden_file, count);
    for (size_t i = 0; i < count; i++) {
        files[i].content_id = rap_reader_u64(reader);
        files[i].epoch = rap_reader_u64(reader);
        files[i].row_count = rap_reader_varint(reader);
        if (i && files[i].content_id <= files[i - 1].content_id) rap_reader_fail(reader);
        if (!files[i].row_count) continue;
        files[i].rows = rap_block_location_read(reader);
        files[i].owners = rap_block_location_read(reader);
    }
    self->rows = rap_arena_zeroed(&self->arena, count, sizeof *self->rows);
    self->list.files = files;
    self->list.file_count = count;
}

static void read_forms(open_list *self, rap_reader *reader) {
    size_t count = rap_reader_left(reader) ? rap_reader_count(reader) : 0;
    rap_hidden_form *forms = RAP_NEW(&self->arena, rap_hidden_form, count);
    for (size_t i = 0; i < count; i++) forms[i] = (rap_hidden_form)rap_reader_varint(reader);
    self->list.forms = (rap_hidden_forms){forms, count};
}

static rap_status parse_root(open_list *self, rap_bytes root) {
    rap_hidden_list *list = &self->list;
    rap_reader reader = rap_reader_of(root);
    rap_bytes secret = rap_reader_take(&reader, sizeof list->secret);
    list->epoch = rap_reader_u64(&reader);
    list->last_hide = rap_reader_varint(&reader);
    rap_bytes key = rap_arena_copy(&self->arena, rap_reader_sized(&reader));
    list->key_count = rap_reader_varint(&reader);
    uint64_t bits = rap_reader_varint(&reader);
    if (reader.failed || bits > RAP_HIDDEN_MAX_BLOCK_BITS ||
        (size_t)1 << bits > rap_reader_left(&reader))
        return rap_hidden_fail_malformed(list);
    memcpy(list->secret, secret.data, secret.size);
    RAP_TRY(rap_hidden_with_remedy(rap_schema_unpack(&self->arena, key, &list->key)));
    if (list->key->kind != RAP_KIND_STRUCT) return rap_hidden_fail_malformed(list);

    size_t count = (size_t)1 << bits;
    self->block_bits = (unsigned)bits;
    self->blocks = rap_arena_zeroed(&self->arena, count, sizeof *self->blocks);
    self->locations = RAP_NEW(&self->arena, rap_block_location, count);
    for (size_t i = 0; i < count; i++) self->locations[i] = rap_block_location_read(&reader);
    read_files(self, &reader);
    read_forms(self, &reader);
    return reader.failed ? rap_hidden_fail_malformed(list) : RAP_OK;
}

static rap_status read_root(open_list *self, const rap_context *context, const rap_object *object) {
    rap_part_file *source = &self->list.source;
    if (object->size < TRAILER_SIZE) return rap_hidden_fail_malformed(&self->list);
    uint8_t trailer[TRAILER_SIZE];
    source->part.size = object->size - TRAILER_SIZE;
    const rap_object unpinned = {.url = object->url, .size = object->size};
    rap_status status = rap_store_read_all(
        context, &(rap_store_read){&unpinned, source->part.size, sizeof trailer, trailer}, 1);
    rap_code code = rap_status_code(status);
    if (code == RAP_NOT_FOUND || code == RAP_FAILED_PRECONDITION)
        return rap_hidden_with_remedy(rap_status_with_code(status, RAP_DATA_LOSS));
    RAP_TRY(status);
    source->part.root_size = rap_load_u64(trailer);
    source->part.checksum = rap_load_u64(trailer + 8);
    self->list.id = source->part.checksum | 1;
    RAP_BUFFER(root);
    RAP_TRY(rap_hidden_with_remedy(rap_part_read_root(source, context, &root, &(uint32_t){0})));
    return parse_root(self, rap_buffer_bytes(&root));
}

rap_status rap_hidden_list_find(const rap_catalog *catalog, const rap_context *context,
                                const char *name, const rap_hidden_list *known, rap_arena *arena,
                                const rap_hidden_list **out) {
    *out = NULL;
    RAP_TRY(rap_catalog_check_name("dataset", name));
    RAP_ARENA(scratch);
    rap_object_list stored;
    uint64_t number;
    RAP_TRY(rap_hidden_lists_stored(&(rap_dataset_folder){catalog, context, name}, &scratch,
                                    &stored, &number));
    if (!stored.count) return RAP_OK;
    const rap_object *object = &stored.items[stored.count - 1];
    if (known && known->number == number &&
        rap_object_has_identity(object, known->source.part.size + TRAILER_SIZE,
                                open_list_of(known)->identity)) {
        *out = rap_hidden_list_hold(arena, known);
        return RAP_OK;
    }
    return rap_hidden_list_open(context, object, number, arena, out);
}

rap_status rap_hidden_list_open(const rap_context *context, const rap_object *object,
                                uint64_t number, rap_arena *arena, const rap_hidden_list **out) {
    open_list *self = g_atomic_rc_box_new0(open_list);
    rap_arena_defer(arena, release, self);
    self->identity = rap_arena_text(&self->arena, rap_bytes_of_text(object->identity));
    self->list.number = number;
    self->list.source.url = rap_arena_text(&self->arena, rap_bytes_of_text(object->url));
    self->list.source.kind = RAP_PART_HIDDEN_LIST;
    RAP_TRY(read_root(self, context, object));
    *out = &self->list;
    return RAP_OK;
}

/* ---- The key's columns ---- */

rap_status rap_hidden_list_key_of(const rap_version *version, rap_arena *arena,
                                  const rap_field **out) {
    rap_names names = version->dataset.key;
    rap_field *parts = RAP_NEW(arena, rap_field, names.count);
    for (size_t i = 0; i < names.count; i++) {
        rap_path path;
        RAP_TRY(rap_path_resolve(arena, version->schema, names.items[i], &path));
        parts[i] = *path.field;
        parts[i].name = path.text;
    }
    *out = rap_field_struct(arena, parts, names.count);
    return RAP_OK;
}

static rap_kind family_of(const rap_field *field) {
    return field->kind == RAP_KIND_BINARY ? RAP_KIND_TEXT : field->kind;
}

/* A table may have renamed the column. */
static bool is_same_part(const rap_field *a, const rap_field *b) {
    bool is_same_column = rap_name_equal_ignoring_case(a->name, b->name) ||
                          (a->match == RAP_MATCH_ID && b->match == RAP_MATCH_ID && a->id == b->id);
    return is_same_column && family_of(a) == family_of(b) && a->duration == b->duration &&
           a->period == b->period;
}

static bool is_same_key(const rap_field *a, const rap_field *b) {
    bool is_same = a->child_count == b->child_count;
    for (size_t i = 0; is_same && i < a->child_count; i++)
        is_same = is_same_part(&a->children[i], &b->children[i]);
    return is_same;
}

rap_status rap_hidden_list_check_commit(const rap_catalog *catalog, const rap_context *context,
                                        const rap_version *latest, const rap_version *draft) {
    RAP_ARENA(scratch);
    const rap_field *before = NULL, *after = NULL;
    if (latest) rap_status_free(rap_hidden_list_key_of(latest, &scratch, &before));
    if (before) rap_status_free(rap_hidden_list_key_of(draft, &scratch, &after));
    if (after && is_same_key(before, after)) return RAP_OK;
    const rap_hidden_list *list;
    RAP_TRY(rap_hidden_list_find(catalog, context, draft->name, NULL, &scratch, &list));
    return rap_hidden_list_check_key(list, draft);
}

rap_status rap_hidden_list_check_key(const rap_hidden_list *list, const rap_version *version) {
    if (!rap_hidden_list_count(list)) return RAP_OK;
    RAP_ARENA(scratch);
    const rap_field *key;
    RAP_TRY(rap_hidden_list_key_of(version, &scratch, &key));
    if (is_same_key(key, list->key)) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_FAILED_PRECONDITION, "%s has hidden keys of %s, so its key cannot be %s",
                 version->name, rap_field_type_name(&scratch, list->key),
                 rap_field_type_name(&scratch, key)),
        "unhide them, change the key and hide them again, or make another dataset; after a drop, "
        "`rap drop %s --forget-hidden` deletes the list",
        version->name);
}

/* ---- Blocks ---- */

typedef rap_status (*block_taker)(open_list *self, size_t index, rap_bytes plain);

/* Reads blocks in one round. Threads that miss at once each read them, and the first one's stay. */
static rap_status load_blocks(open_list *self, const rap_context *context, const size_t *indexes,
                              rap_block_read *reads, size_t count, block_taker take) {
    if (!count) return RAP_OK;
    if (!rap_context_may_block(context)) return rap_would_block();
    RAP_ARENA(scratch);
    RAP_BUFFER(plain);
    RAP_TRY(rap_hidden_with_remedy(rap_part_read_blocks(context, reads, count, &scratch)));
    for (size_t i = 0; i < count; i++) {
        plain.size = 0;
        RAP_TRY(rap_hidden_with_remedy(rap_block_read_open(&reads[i], &plain)));
        RAP_TRY(take(self, indexes[i], rap_buffer_bytes(&plain)));
    }
    return RAP_OK;
}

static rap_status take_hashes(open_list *self, size_t index, rap_bytes plain) {
    if (plain.size % sizeof(rap_hidden_hash)) return rap_hidden_fail_malformed(&self->list);
    size_t count = plain.size / sizeof(rap_hidden_hash);
    hash_block *block = rap_allocate(sizeof *block + count * sizeof(uint32_t)), *none = NULL;
    block->count = count;
    block->hashes = rap_allocate_zeroed(count + 1, sizeof(rap_hidden_hash));
    if (count) memcpy(block->hashes, plain.data, plain.size);
    for (size_t i = 0; i < count; i++) block->tags[i] = (uint32_t)(block->hashes[i].high >> 32);
    if (atomic_compare_exchange_strong(&self->blocks[index], &none, block)) return RAP_OK;
    free(block->hashes);
    free(block);
    return RAP_OK;
}

rap_status rap_hidden_list_load_keys(const rap_hidden_list *list, const rap_context *context,
                                     const rap_bytes *keys, size_t key_count) {
    open_list *self = open_list_of(list);
    if (self->has_all_blocks) return RAP_OK;
    if (list->forms.count) keys = NULL;
    RAP_ARENA(scratch);
    size_t total = (size_t)1 << self->block_bits, count = 0, loaded = 0;
    bool *is_wanted = RAP_NEW(&scratch, bool, total);
    for (size_t i = 0; keys && i < key_count; i++)
        is_wanted[rap_hidden_block_of(rap_hidden_tag_of(list->secret, keys[i]), self->block_bits)] =
            true;
    size_t *indexes = RAP_NEW_RAW(&scratch, size_t, total);
    rap_block_read *reads = RAP_NEW_RAW(&scratch, rap_block_read, total);
    for (size_t i = 0; i < total; i++) {
        if (self->blocks[i]) {
            loaded++;
        } else if (!keys || is_wanted[i]) {
            indexes[count] = i;
            reads[count++] = (rap_block_read){&list->source, self->locations[i], {0}};
        }
    }
    RAP_TRY(load_blocks(self, context, indexes, reads, count, take_hashes));
    if (loaded + count == total) self->has_all_blocks = true;
    return RAP_OK;
}

static rap_status holds_form(const rap_hidden_list *list, const rap_context *context, rap_bytes key,
                             bool *out) {
    open_list *self = open_list_of(list);
    uint32_t tag = rap_hidden_tag_of(list->secret, key);
    size_t index = rap_hidden_block_of(tag, self->block_bits);
    if (!self->blocks[index]) RAP_TRY(rap_hidden_list_load_keys(list, context, &key, 1));
    const hash_block *block = self->blocks[index];

    /* Tags are spread evenly, so one's place in its block follows from its value. */
    size_t at = (size_t)((uint64_t)(uint32_t)(tag << self->block_bits) * block->count >> 32);
    while (at && block->tags[at - 1] >= tag) at--;
    while (at < block->count && block->tags[at] < tag) at++;
    *out = at < block->count && block->tags[at] == tag &&
           rap_hidden_hashes_hold((rap_hidden_hashes){block->hashes + at, block->count - at},
                                  rap_hidden_hash_of(list->secret, key));
    return RAP_OK;
}

rap_status rap_hidden_list_holds(const rap_hidden_list *list, const rap_context *context,
                                 rap_bytes key, bool *out) {
    RAP_TRY(holds_form(list, context, key, out));
    for (size_t i = 0; !*out && i < list->forms.count; i++) {
        RAP_BUFFER(buffer);
        RAP_TRY(holds_form(list, context,
                           rap_hidden_form_of(list->key, list->forms.items[i], key, &buffer), out));
    }
    return RAP_OK;
}

rap_status rap_hidden_list_hashes(const rap_hidden_list *list, const rap_context *context,
                                  rap_arena *arena, rap_hidden_hashes *out) {
    *out = (rap_hidden_hashes){0};
    if (!list) return RAP_OK;
    RAP_TRY(rap_hidden_list_load_keys(list, context, NULL, 0));
    const open_list *self = open_list_of(list);
    RAP_BUFFER(all);
    for (size_t i = 0; i < (size_t)1 << self->block_bits; i++)
        rap_buffer_put(&all, self->blocks[i]->hashes,
                       self->blocks[i]->count * sizeof(rap_hidden_hash));
    out->count = all.size / sizeof(rap_hidden_hash);
    out->items = (const rap_hidden_hash *)rap_buffer_release(&all, arena).data;
    return RAP_OK;
}

/* ---- Files ---- */

uint64_t rap_file_content_id(const rap_file *file) {
    if (!file->identity || !file->identity[0]) return file->id;
    const uint64_t parts[] = {XXH3_64bits(file->path, strlen(file->path)),
                              XXH3_64bits(file->identity, strlen(file->identity)), file->size,
                              file->deletes_digest};
    return XXH3_64bits(parts, sizeof parts);
}

const rap_hidden_file *rap_hidden_list_find_file(const rap_hidden_list *list,
                                                 const rap_file *file) {
    if (!list || !list->file_count) return NULL;
    uint64_t id = rap_file_content_id(file);
    return bsearch(&id, list->files, list->file_count, sizeof *list->files, rap_file_id_compare);
}

bool rap_hidden_list_explains(const rap_hidden_list *list, const rap_file *file) {
    if (!file->omission.row_count) return true;
    const rap_hidden_file *covered = rap_hidden_list_find_file(list, file);
    const rap_omission *omission = &file->omission;
    if (!covered) return list && list->epoch == omission->list_epoch;
    return covered->row_count >= omission->row_count &&
           (covered->epoch == omission->file_epochs[0] ||
            covered->epoch == omission->file_epochs[1]);
}

static rap_status take_rows(open_list *self, size_t index, rap_bytes plain) {
    RAP_ARENA(scratch);
    rap_reader reader = rap_reader_of(plain);
    size_t count = rap_reader_count(&reader);
    rap_row_run *runs = RAP_NEW_RAW(&scratch, rap_row_run, count);
    rap_hidden_runs_read(&reader, runs, count);
    if (reader.failed) return rap_hidden_fail_malformed(&self->list);
    rap_row_set *rows = rap_row_set_new((rap_row_runs){runs, count}), *none = NULL;
    if (!atomic_compare_exchange_strong(&self->rows[index], &none, rows)) free(rows);
    return RAP_OK;
}

rap_status rap_hidden_list_rows(const rap_hidden_list *list, const rap_context *context,
                                const rap_hidden_file *file, const rap_row_set **out) {
    rap_row_set *_Atomic *rows = &open_list_of(list)->rows[file - list->files];
    if (!*rows) RAP_TRY(rap_hidden_list_load_rows(list, context, &file, 1));
    *out = *rows;
    return RAP_OK;
}

rap_status rap_hidden_list_load_rows(const rap_hidden_list *list, const rap_context *context,
                                     const rap_hidden_file *const *files, size_t file_count) {
    open_list *self = open_list_of(list);
    RAP_ARENA(scratch);
    size_t *indexes = RAP_NEW_RAW(&scratch, size_t, file_count), count = 0;
    rap_block_read *reads = RAP_NEW_RAW(&scratch, rap_block_read, file_count);
    for (size_t i = 0; i < file_count; i++) {
        if (!files[i] || !files[i]->row_count || self->rows[files[i] - list->files]) continue;
        indexes[count] = (size_t)(files[i] - list->files);
        reads[count++] = (rap_block_read){&list->source, files[i]->rows, {0}};
    }
    return load_blocks(self, context, indexes, reads, count, take_rows);
}

static rap_status read_owned_rows(const rap_hidden_list *list, const rap_context *context,
                                  const rap_hidden_file *file, rap_hidden_hashes leaving,
                                  rap_arena *arena, rap_row_runs *rows, uint64_t *epoch) {
    RAP_ARENA(scratch);
    RAP_BUFFER(owners);
    rap_block_read read = {&list->source, file->owners, {0}};
    RAP_TRY(rap_hidden_with_remedy(rap_part_read_blocks(context, &read, 1, &scratch)));
    RAP_TRY(rap_hidden_with_remedy(rap_block_read_open(&read, &owners)));
    return rap_hidden_owners_remove(&owners, leaving, arena, rows, epoch)
               ? RAP_OK
               : rap_hidden_fail_malformed(list);
}

rap_status rap_hidden_list_verify(const rap_hidden_list *list, const rap_context *context) {
    RAP_TRY(rap_hidden_list_load_keys(list, context, NULL, 0));
    for (const rap_hidden_file *file = list->files; file < list->files + list->file_count; file++) {
        if (!file->row_count) continue;
        RAP_ARENA(scratch);
        rap_row_runs rows;
        RAP_TRY(rap_hidden_list_load_rows(list, context, &file, 1));
        RAP_TRY(read_owned_rows(list, context, file, (rap_hidden_hashes){0}, &scratch, &rows,
                                &(uint64_t){0}));
    }
    return RAP_OK;
}

rap_status rap_hidden_list_omission(const rap_hidden_list *list, const rap_context *context,
                                    const rap_file *file, rap_hidden_hashes leaving,
                                    rap_arena *arena, rap_row_runs *rows, rap_omission *out) {
    const rap_hidden_file *covered = rap_hidden_list_find_file(list, file);
    *rows = (rap_row_runs){0};
    *out = (rap_omission){0};
    if (!covered || !covered->row_count) return RAP_OK;
    out->list_epoch = rap_hidden_next_epoch(list, leaving);
    out->file_epochs[0] = out->file_epochs[1] = covered->epoch;
    RAP_TRY(read_owned_rows(list, context, covered, leaving, arena, rows, &out->file_epochs[1]));
    out->row_count = rap_row_runs_total(*rows);
    return RAP_OK;
}
