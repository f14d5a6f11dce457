#include "builder/job/folder.h"

#include "lib/rows/schema.h"

#include <glib.h>

#define MAX_FILE_SIZE ((uint64_t)1 << 30)
#define PART_PREFIX "part-"

static const char *url_of(const rap_job_folder *folder, rap_arena *arena, const char *path) {
    return rap_url_join(
        arena, rap_catalog_job_url(folder->catalog, arena, folder->name, folder->id), path);
}

static rap_status fail_malformed(const char *url) {
    return rap_status_with_hint(rap_fail(RAP_DATA_LOSS, "%s is malformed", url), "begin a new job");
}

static rap_status read_if_there(const rap_job_folder *folder, const char *path, rap_arena *arena,
                                rap_bytes *out) {
    rap_status status =
        rap_store_get(folder->context, url_of(folder, arena, path), MAX_FILE_SIZE, arena, out);
    if (rap_status_code(status) != RAP_NOT_FOUND) return status;
    rap_status_free(status);
    *out = (rap_bytes){0};
    return RAP_OK;
}

/* Puts `bytes` unless the file is there, and then gives what it holds. */
static rap_status claim(const rap_job_folder *folder, const char *path, rap_arena *arena,
                        rap_bytes *bytes) {
    rap_status status = rap_store_put(folder->context, url_of(folder, arena, path), *bytes,
                                      &(rap_put_options){.if_absent = true});
    if (rap_status_code(status) != RAP_ALREADY_EXISTS) return status;
    rap_status_free(status);
    return read_if_there(folder, path, arena, bytes);
}

rap_status rap_job_folder_read_plan(const rap_job_folder *folder, rap_arena *arena,
                                    rap_bytes *stored) {
    return read_if_there(folder, "plan", arena, stored);
}

rap_status rap_job_folder_claim_plan(const rap_job_folder *folder, rap_arena *arena,
                                     rap_bytes *stored) {
    return claim(folder, "plan", arena, stored);
}

static rap_bytes pack_end(rap_arena *arena, rap_job_end end) {
    Rap__V1__JobEnd message = RAP__V1__JOB_END__INIT;
    message.state = end.state;
    message.version = end.version;
    message.changed = end.changed;
    return rap_proto_pack(arena, &message);
}

static rap_status unpack_end(const rap_job_folder *folder, rap_arena *arena, rap_bytes stored,
                             rap_job_end *out) {
    const Rap__V1__JobEnd *message = rap_proto_unpack(arena, &rap__v1__job_end__descriptor, stored);
    if (!message) return fail_malformed(url_of(folder, arena, "end"));
    *out = (rap_job_end){message->state, message->version, message->changed};
    return RAP_OK;
}

rap_status rap_job_folder_read_end(const rap_job_folder *folder, rap_job_end *out) {
    RAP_ARENA(arena);
    rap_bytes stored;
    RAP_TRY(read_if_there(folder, "end", &arena, &stored));
    return unpack_end(folder, &arena, stored, out);
}

rap_status rap_job_folder_put_end(const rap_job_folder *folder, rap_job_end end) {
    RAP_ARENA(arena);
    return rap_store_put(folder->context, url_of(folder, &arena, "end"), pack_end(&arena, end),
                         NULL);
}

rap_status rap_job_folder_claim_end(const rap_job_folder *folder, rap_job_end *end, bool *is_ours) {
    RAP_ARENA(arena);
    const rap_bytes ours = pack_end(&arena, *end);
    rap_bytes stored = ours;
    RAP_TRY(claim(folder, "end", &arena, &stored));
    *is_ours = stored.data == ours.data;
    return unpack_end(folder, &arena, stored, end);
}

const char *rap_job_folder_part_name(rap_arena *arena, uint32_t part) {
    return rap_arena_format(arena, PART_PREFIX "%u", part);
}

uint32_t rap_job_folder_count_parts(const rap_object_list *batches) {
    uint32_t count = 0;
    for (size_t i = 0; i < batches->count; i++)
        count += g_str_has_prefix(batches->items[i].path, PART_PREFIX);
    return count;
}

static Rap__V1__JobRun *run_to_proto(rap_arena *arena, const rap_run_output *output) {
    Rap__V1__JobRun *run = rap_proto_new(arena, &rap__v1__job_run__descriptor);
    RAP_BUFFER(schema);
    rap_schema_pack(&schema, output->schema);
    run->schema = rap_proto_of_bytes(rap_buffer_release(&schema, arena));
    run->file_table = rap_part_to_proto(arena, &output->file_table);
    run->fragments = RAP_NEW(arena, Rap__V1__Part *, output->fragment_count);
    for (size_t i = 0; i < output->fragment_count; i++)
        run->fragments[run->n_fragments++] = rap_part_to_proto(arena, &output->fragments[i]);
    return run;
}

rap_status rap_job_folder_put_batch(const rap_job_folder *folder, const char *name,
                                    const rap_job_batch *batch) {
    RAP_ARENA(arena);
    Rap__V1__JobBatch message = RAP__V1__JOB_BATCH__INIT;
    message.runs = RAP_NEW(&arena, Rap__V1__JobRun *, batch->outputs.count);
    for (size_t i = 0; i < batch->outputs.count; i++)
        message.runs[message.n_runs++] = run_to_proto(&arena, &batch->outputs.items[i]);
    message.removed_paths = RAP_NEW(&arena, ProtobufCBinaryData, batch->removed.count);
    for (size_t i = 0; i < batch->removed.count; i++)
        message.removed_paths[message.n_removed_paths++] =
            rap_proto_of_text(batch->removed.items[i]);
    const char *url = rap_url_join(&arena, url_of(folder, &arena, "batches"), name);
    return rap_store_put(folder->context, url, rap_proto_pack(&arena, &message), NULL);
}

/* A local writer that is at work, or was killed, has a hidden file. */
static bool is_unfinished(void *state, const char *path, bool is_folder) {
    (void)state, (void)is_folder;
    return path[0] == '.';
}

static int compare_ages(const void *a, const void *b) {
    const rap_object *left = a, *right = b;
    int order = RAP_COMPARE(left->modified, right->modified);
    return order ? order : strcmp(left->path, right->path);
}

rap_status rap_job_folder_list_batches(const rap_job_folder *folder, rap_arena *arena,
                                       rap_object_list *out) {
    *out = (rap_object_list){0};
    RAP_TRY(rap_store_list(folder->context, url_of(folder, arena, "batches"),
                           &(rap_list_options){.skip = is_unfinished}, arena, out));
    rap_sort(out->items, out->count, sizeof *out->items, compare_ages);
    return RAP_OK;
}

static rap_status add_run(rap_arena *arena, const Rap__V1__JobRun *run, rap_run_output_list *out) {
    rap_part *fragments = RAP_NEW(arena, rap_part, run->n_fragments);
    for (size_t i = 0; i < run->n_fragments; i++)
        fragments[i] = rap_part_from_proto(run->fragments[i]);
    rap_run_output *output = RAP_PUSH(arena, out);
    *output = (rap_run_output){.fragments = fragments, .fragment_count = run->n_fragments};
    if (run->file_table) output->file_table = rap_part_from_proto(run->file_table);
    return rap_schema_unpack(arena, rap_proto_bytes(run->schema), &output->schema);
}

static rap_status add_batch(rap_arena *arena, const char *url, rap_bytes stored,
                            rap_job_batch *out) {
    const Rap__V1__JobBatch *message =
        rap_proto_unpack(arena, &rap__v1__job_batch__descriptor, stored);
    if (!message) return fail_malformed(url);
    for (size_t i = 0; i < message->n_runs; i++)
        RAP_TRY(add_run(arena, message->runs[i], &out->outputs));
    for (size_t i = 0; i < message->n_removed_paths; i++)
        RAP_TRY(rap_proto_text(arena, message->removed_paths[i], "a path",
                               RAP_PUSH(arena, &out->removed)));
    return RAP_OK;
}

typedef struct {
    const rap_context *context;
    const rap_object *files;
    rap_arena *arenas; /* These two are for reading, and have one for each file. */
    rap_bytes *contents;
} file_tasks;

static rap_status read_one(void *state, size_t index, size_t worker) {
    (void)worker;
    file_tasks *self = state;
    return rap_store_get(self->context, self->files[index].url, MAX_FILE_SIZE, &self->arenas[index],
                         &self->contents[index]);
}

static rap_status delete_one(void *state, size_t index, size_t worker) {
    (void)worker;
    file_tasks *self = state;
    return rap_store_delete(self->context, self->files[index].url);
}

rap_status rap_job_folder_read_batches(const rap_job_folder *folder, const rap_object_list *batches,
                                       rap_arena *arena, rap_job_batch *out) {
    *out = (rap_job_batch){0};
    file_tasks tasks = {folder->context, batches->items, RAP_NEW(arena, rap_arena, batches->count),
                        RAP_NEW(arena, rap_bytes, batches->count)};
    rap_status status = rap_catalog_run(folder->catalog, batches->count, read_one, &tasks);
    for (size_t i = 0; i < batches->count; i++) {
        if (!status) status = add_batch(arena, batches->items[i].url, tasks.contents[i], out);
        rap_arena_free(&tasks.arenas[i]);
    }
    return status;
}

static rap_status delete_all(const rap_job_folder *folder, const rap_object_list *files) {
    file_tasks tasks = {.context = folder->context, .files = files->items};
    return rap_catalog_run(folder->catalog, files->count, delete_one, &tasks);
}

rap_status rap_job_folder_discard(const rap_job_folder *folder,
                                  const rap_run_output_list *outputs) {
    RAP_ARENA(arena);
    rap_object_list files = {0};
    for (size_t i = 0; i < outputs->count; i++) {
        const rap_run_output *output = &outputs->items[i];
        for (size_t j = 0; j <= output->fragment_count; j++) {
            uint64_t id = j ? output->fragments[j - 1].id : output->file_table.id;
            if (id)
                *RAP_PUSH(&arena, &files) = (rap_object){
                    .url = rap_catalog_part_url(folder->catalog, &arena, folder->name, id)};
        }
    }
    return delete_all(folder, &files);
}

rap_status rap_job_folder_clear(const rap_job_folder *folder) {
    RAP_ARENA(arena);
    RAP_TRY(rap_store_delete(folder->context, url_of(folder, &arena, "plan")));
    rap_object_list batches;
    RAP_TRY(rap_job_folder_list_batches(folder, &arena, &batches));
    return delete_all(folder, &batches);
}
