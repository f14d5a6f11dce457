#include "lib/index/hidden_writer.h"

#include "lib/base/random.h"
#include "lib/index/change_feed.h"
#include "lib/index/hidden_format.h"
#include "lib/rows/schema.h"

#include <inttypes.h>

enum { HASHES_PER_BLOCK = 2048, COPY_SIZE = 16 << 20 };
/* A reader moves on from a superseded list well within this. */
static const int64_t SUPERSEDED_LIFE = 60 * RAP_SECOND;

typedef struct {
    const rap_context *context;
    const rap_hidden_list_draft *draft;
    rap_store_writer *file;
    rap_part_writer part;
    rap_buffer root;
} list_writer;

static void free_list_writer(list_writer *self) {
    rap_store_writer_free(self->file);
    rap_buffer_free(&self->root);
}

static rap_status write_bytes(void *file, rap_bytes bytes) {
    return rap_store_writer_write(file, bytes);
}

static rap_status write_hashes(list_writer *self) {
    rap_hidden_hashes hashes = self->draft->hashes;
    unsigned bits = 0;
    while (hashes.count >> bits > HASHES_PER_BLOCK && bits < RAP_HIDDEN_MAX_BLOCK_BITS) bits++;
    rap_buffer_put_varint(&self->root, hashes.count);
    rap_buffer_put_varint(&self->root, bits);
    for (size_t block = 0, end = 0; block < (size_t)1 << bits; block++) {
        size_t first = end;
        while (end < hashes.count &&
               rap_hidden_block_of(hashes.items[end].high >> 32, bits) == block)
            end++;
        rap_bytes plain = {0};
        if (end > first)
            plain = rap_bytes_of(hashes.items + first, (end - first) * sizeof(rap_hidden_hash));
        rap_block_location location;
        RAP_TRY(rap_part_write_block(&self->part, plain, &location));
        rap_block_location_put(&self->root, location);
    }
    return RAP_OK;
}

/* `stored` are the kept file's blocks of rows and of owners, or NULL if it has none. */
static rap_status write_file_blocks(list_writer *self, const rap_hidden_file_draft *draft,
                                    const rap_block_read *stored, rap_hidden_file *file) {
    if (stored && !draft->added.size && !self->draft->leaving.count) {
        RAP_TRY(rap_part_write_stored(&self->part, stored[0].stored, &file->rows.offset));
        return rap_part_write_stored(&self->part, stored[1].stored, &file->owners.offset);
    }
    RAP_ARENA(scratch);
    RAP_BUFFER(owners);
    if (stored) RAP_TRY(rap_hidden_with_remedy(rap_block_read_open(&stored[1], &owners)));
    rap_buffer_put_bytes(&owners, draft->added);
    rap_row_runs rows;
    if (!rap_hidden_owners_remove(&owners, self->draft->leaving, &scratch, &rows, &file->epoch))
        return rap_hidden_fail_malformed(self->draft->base);
    file->row_count = rap_row_runs_total(rows);
    if (!file->row_count) return RAP_OK;
    RAP_BUFFER(plain);
    rap_hidden_runs_put(&plain, rows);
    RAP_TRY(rap_part_write_block(&self->part, rap_buffer_bytes(&plain), &file->rows));
    return rap_part_write_block(&self->part, rap_buffer_bytes(&owners), &file->owners);
}

static rap_status write_file(list_writer *self, const rap_hidden_file_draft *draft,
                             const rap_block_read *stored) {
    rap_hidden_file file = {.content_id = draft->content_id, .epoch = rap_random_u64()};
    if (draft->kept) file = *draft->kept;
    RAP_TRY(write_file_blocks(self, draft, stored, &file));
    rap_buffer_put_u64(&self->root, file.content_id);
    rap_buffer_put_u64(&self->root, file.epoch);
    rap_buffer_put_varint(&self->root, file.row_count);
    if (!file.row_count) return RAP_OK;
    rap_block_location_put(&self->root, file.rows);
    rap_block_location_put(&self->root, file.owners);
    return RAP_OK;
}

static bool has_kept_rows(const rap_hidden_file_draft *file) {
    return file->kept && file->kept->row_count;
}

/* The base's blocks are read a few megabytes at a time. */
static rap_status write_files(list_writer *self) {
    const rap_hidden_list_draft *draft = self->draft;
    rap_hidden_file_draft *files = draft->files;
    rap_sort(files, draft->file_count, sizeof *files, rap_file_id_compare);
    rap_buffer_put_varint(&self->root, draft->file_count);
    for (size_t next = 0, end = 0; next < draft->file_count;) {
        RAP_ARENA(scratch);
        RAP_VECTOR(rap_block_read) reads = {0};
        for (uint64_t size = 0; end < draft->file_count && size < COPY_SIZE; end++) {
            if (!has_kept_rows(&files[end])) continue;
            const rap_hidden_file *kept = files[end].kept;
            *RAP_PUSH(&scratch, &reads) = (rap_block_read){&draft->base->source, kept->rows, {0}};
            *RAP_PUSH(&scratch, &reads) = (rap_block_read){&draft->base->source, kept->owners, {0}};
            size += (uint64_t)kept->rows.size + kept->owners.size;
        }
        RAP_TRY(rap_hidden_with_remedy(
            rap_part_read_blocks(self->context, reads.items, reads.count, &scratch)));
        for (size_t read = 0; next < end; next++) {
            bool has_rows = has_kept_rows(&files[next]);
            RAP_TRY(write_file(self, &files[next], has_rows ? &reads.items[read] : NULL));
            read += has_rows ? 2 : 0;
        }
    }
    return RAP_OK;
}

static uint64_t next_number(const rap_hidden_list_draft *draft) {
    return draft->base ? draft->base->number + 1 : 1;
}

static rap_status put_list(const rap_context *context, const char *url,
                           const rap_hidden_list_draft *draft) {
    RAP_CLEANUP(free_list_writer) list_writer self = {.context = context, .draft = draft};
    RAP_TRY(rap_store_writer_open(context, url, &(rap_put_options){.if_absent = true}, &self.file));
    self.part = (rap_part_writer){.sink = {write_bytes, self.file}, .kind = RAP_PART_HIDDEN_LIST};
    RAP_BUFFER(bytes);
    rap_schema_pack(&bytes, draft->key);
    rap_buffer_put(&self.root, draft->secret, RAP_HIDDEN_SECRET_SIZE);
    const rap_hidden_list *base = draft->base;
    bool adds_keys = !base || draft->hashes.count > base->key_count;
    rap_buffer_put_u64(&self.root,
                       base ? rap_hidden_next_epoch(base, draft->leaving) : rap_random_u64());
    rap_buffer_put_varint(&self.root, adds_keys ? next_number(draft) : base->last_hide);
    rap_buffer_put_sized(&self.root, rap_buffer_bytes(&bytes));
    RAP_TRY(write_hashes(&self));
    RAP_TRY(write_files(&self));
    if (draft->forms.count) rap_buffer_put_varint(&self.root, draft->forms.count);
    for (size_t i = 0; i < draft->forms.count; i++)
        rap_buffer_put_varint(&self.root, draft->forms.items[i]);

    rap_part part;
    RAP_TRY(rap_part_write_root(&self.part, rap_buffer_bytes(&self.root), &part));
    bytes.size = 0;
    rap_buffer_put_u64(&bytes, part.root_size);
    rap_buffer_put_u64(&bytes, part.checksum);
    RAP_TRY(rap_store_writer_write(self.file, rap_buffer_bytes(&bytes)));
    return rap_store_writer_commit(self.file);
}

/* The latest is never deleted, but an earlier number can be free again. So a put proves nothing
 * until a listing shows nothing after it. */
static rap_status sweep(const rap_dataset_folder *folder, uint64_t *latest) {
    RAP_ARENA(scratch);
    rap_object_list stored;
    RAP_TRY(rap_hidden_lists_stored(folder, &scratch, &stored, latest));
    for (size_t i = 0; i + 1 < stored.count; i++)
        if (rap_unix_now() - stored.items[i + 1].modified > SUPERSEDED_LIFE)
            RAP_TRY(rap_store_delete(folder->context, stored.items[i].url));
    return RAP_OK;
}

rap_status rap_hidden_list_sweep(const rap_catalog *catalog, const rap_context *context,
                                 const char *name) {
    return sweep(&(rap_dataset_folder){catalog, context, name}, &(uint64_t){0});
}

rap_status rap_hidden_list_write(const rap_catalog *catalog, const rap_context *context,
                                 const char *name, const rap_hidden_list_draft *draft,
                                 bool *is_latest) {
    RAP_ARENA(scratch);
    const rap_dataset_folder folder = {catalog, context, name};
    uint64_t number = next_number(draft), latest;
    const char *path = rap_arena_format(&scratch, RAP_CATALOG_HIDDEN "/%012" PRIu64, number);
    *is_latest = false;
    rap_status status = put_list(context, rap_dataset_folder_url(&folder, &scratch, path), draft);
    if (status && rap_status_code(status) != RAP_ALREADY_EXISTS) return status;
    bool has_lost = status != RAP_OK;
    rap_status_free(status);
    rap_change_feed_announce_commit(catalog, context, name);
    if (has_lost) return rap_context_check(context);
    RAP_TRY(sweep(&folder, &latest));
    *is_latest = latest == number;
    return RAP_OK;
}
