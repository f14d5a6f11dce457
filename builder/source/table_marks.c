#include "builder/source/table_marks.h"

#include "lib/base/pool.h"
#include "lib/store/store.h"

#include <glib.h>

#define PROBE_THREADS 16

static const char *const log_folders[] = {"_delta_log", "metadata", ".hoodie"};

/* The rest of `path` if its first part is `folder`, else NULL. */
static const char *inside(const char *path, const char *folder) {
    size_t size = strlen(folder);
    if (strncmp(path, folder, size) != 0) return NULL;
    if (path[size] == '/') return path + size + 1;
    return path[size] ? NULL : path + size;
}

bool rap_table_mark_has_metadata_suffix(const char *name) {
    return g_str_has_suffix(name, ".metadata.json") || g_str_has_suffix(name, ".metadata.json.gz");
}

/* v3.metadata.json, or 00003-UUID.metadata.json. */
static bool is_iceberg_metadata(const char *name) {
    return !strchr(name, '/') && g_ascii_isdigit(name[name[0] == 'v']) &&
           rap_table_mark_has_metadata_suffix(name);
}

rap_table_mark rap_table_mark_of(const char *path) {
    if (inside(path, "_delta_log")) return RAP_MARK_DELTA;
    if (inside(path, ".hoodie")) return RAP_MARK_HUDI;
    const char *name = inside(path, "metadata");
    return name && is_iceberg_metadata(name) ? RAP_MARK_ICEBERG : RAP_MARK_NONE;
}

const char *rap_table_mark_name(rap_table_mark mark) {
    return mark == RAP_MARK_DELTA ? "Delta" : mark == RAP_MARK_ICEBERG ? "Iceberg" : "Hudi";
}

typedef struct {
    const rap_context *context;
    RAP_VECTOR(const char *) folders; /* Nearest first. */
    rap_table_mark *marks;            /* For each of those, one for each of log_folders. */
} search;

static rap_status probe(void *state, size_t index, size_t worker) {
    (void)worker;
    search *self = state;
    RAP_ARENA(arena);
    const char *log = log_folders[index % RAP_COUNT(log_folders)];
    const char *url =
        rap_url_join(&arena, self->folders.items[index / RAP_COUNT(log_folders)], log);
    rap_object_list found = {0};
    rap_status status =
        rap_store_list(self->context, url, &(rap_list_options){.shallow = true}, &arena, &found);
    if (rap_status_code(status) == RAP_UNAVAILABLE) return status;
    if (status) {
        rap_status_free(status);
        return rap_context_check(self->context);
    }
    for (size_t i = 0; i < found.count && !self->marks[index]; i++)
        self->marks[index] =
            rap_table_mark_of(rap_arena_format(&arena, "%s/%s", log, found.items[i].path));
    return RAP_OK;
}

rap_status rap_table_mark_find_above(const rap_context *context, const char *folder,
                                     rap_arena *arena, rap_table_mark *mark, const char **table) {
    search self = {.context = context};
    for (const char *below = ""; strcmp(folder, below) != 0;) {
        *RAP_PUSH(arena, &self.folders) = below = folder;
        folder = rap_url_parent(arena, folder);
    }
    size_t count = self.folders.count * RAP_COUNT(log_folders);
    self.marks = RAP_NEW(arena, rap_table_mark, count);
    RAP_TRY(
        rap_pool_run_on_threads(rap_url_is_local(folder) ? 1 : PROBE_THREADS, count, probe, &self));
    *mark = RAP_MARK_NONE;
    for (size_t i = 0; i < count && !*mark; i++) {
        *mark = self.marks[i];
        *table = self.folders.items[i / RAP_COUNT(log_folders)];
    }
    return RAP_OK;
}
