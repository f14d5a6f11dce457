#include "builder/index/base.h"

#include "lib/index/snapshot.h"

rap_status rap_base_open(const rap_catalog *catalog, const rap_context *context,
                         const rap_version *version, rap_arena *arena, rap_base *out) {
    *out = (rap_base){.version = version};
    if (!version) return RAP_OK;
    rap_snapshot snapshot;
    RAP_TRY(rap_snapshot_open_by_path(catalog, context, version, arena, &snapshot));
    RAP_RESERVE(arena, &out->files, snapshot.file_count);
    for (size_t i = 0; i < snapshot.file_count; i++)
        out->files.items[out->files.count++] = snapshot.files[i].file;
    return RAP_OK;
}

rap_status rap_base_open_for(const rap_catalog *catalog, const rap_context *context,
                             const rap_version *version, bool replace, rap_arena *arena,
                             rap_base *out) {
    rap_status status = rap_base_open(catalog, context, version, arena, out);
    if (!replace || rap_status_code(status) != RAP_DATA_LOSS) return status;
    rap_status_free(status);
    return RAP_OK;
}

static int compare_to_path(const void *path, const void *file) {
    return strcmp(path, (*(const rap_file *const *)file)->path);
}

const rap_file *const *rap_base_locate(const rap_base *base, const char *path) {
    if (!base->files.count) return NULL;
    return bsearch(path, base->files.items, base->files.count, sizeof(rap_file *), compare_to_path);
}

const rap_file *rap_base_find(const rap_base *base, const char *path) {
    const rap_file *const *found = rap_base_locate(base, path);
    return found ? *found : NULL;
}

const rap_field *rap_base_schema_of(const rap_base *base, const rap_file *file) {
    const rap_file *const *found = rap_base_locate(base, file->path);
    if (!found || (*found)->id != file->id) return NULL;
    return base->version ? base->version->schema : base->schemas[found - base->files.items];
}

typedef struct {
    const rap_file *file;
    size_t output;
} built_file;

static int compare_built(const void *a, const void *b) {
    const built_file *left = a, *right = b;
    int order = strcmp(left->file->path, right->file->path);
    return order ? order : RAP_COMPARE(left->output, right->output);
}

rap_status rap_base_of_outputs(const rap_catalog *catalog, const rap_context *context,
                               const char *name, const rap_run_output_list *outputs,
                               rap_arena *arena, rap_base *out, rap_file_list *replaced) {
    RAP_VECTOR(built_file) all = {0};
    for (size_t i = 0; i < outputs->count; i++) {
        const rap_part *part = &outputs->items[i].file_table;
        if (!part->size) continue;
        rap_file_table table;
        RAP_TRY(rap_file_table_open(context, rap_catalog_part_url(catalog, arena, name, part->id),
                                    part, arena, &table));
        for (size_t j = 0; j < table.count; j++)
            *RAP_PUSH(arena, &all) = (built_file){&table.files[j], i};
    }
    rap_sort(all.items, all.count, sizeof *all.items, compare_built);
    *out = (rap_base){.schemas = RAP_NEW(arena, const rap_field *, all.count)};
    *replaced = (rap_file_list){0};
    for (size_t i = 0; i < all.count; i++) {
        const rap_file *file = all.items[i].file;
        bool is_last = i + 1 == all.count || strcmp(file->path, all.items[i + 1].file->path) != 0;
        if (is_last) out->schemas[out->files.count] = outputs->items[all.items[i].output].schema;
        rap_file_list *list = is_last ? &out->files : replaced;
        *RAP_PUSH(arena, list) = file;
    }
    return RAP_OK;
}

bool rap_file_ids_hold(const rap_file_id_list *sorted, uint64_t id) {
    return sorted->count &&
           bsearch(&id, sorted->items, sorted->count, sizeof id, rap_file_id_compare);
}

void rap_file_ids_sort(rap_file_id_list *ids) {
    rap_sort(ids->items, ids->count, sizeof *ids->items, rap_file_id_compare);
}
