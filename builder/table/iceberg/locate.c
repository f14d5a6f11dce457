#include "builder/table/iceberg/locate.h"

#include "builder/table/files.h"
#include "builder/table/iceberg/metadata_files.h"
#include "lib/store/metastore/metastore.h"

#include <glib.h>
#include <xxhash.h>

#define MAX_MOVES 8
#define DAY_MS (24 * 60 * 60 * 1000)

bool rap_iceberg_claims(const char *source) {
    rap_metastore_kind kind = rap_metastore_kind_of(source);
    return kind ? kind == RAP_METASTORE_ICEBERG : rap_iceberg_has_metadata_suffix(source);
}

static const char *property_of(json_object *metadata, const char *name) {
    return rap_document_text(rap_document_member(metadata, "properties"), name);
}

/* As rap_url_relative, for paths that a table wrote. Hadoop drops the `./` of a relative location
 * from some paths and not from others. */
static const char *path_inside(const char *folder, const char *path) {
    folder = rap_table_skip_dots(folder);
    return folder[0] ? rap_url_relative(folder, rap_table_skip_dots(path)) : NULL;
}

/* The folder that `metadata` says that its successors go to, or NULL if it is the usual one. `root`
 * is where the table is now, or NULL if that is not known. */
static rap_status find_next_folder(json_object *metadata, const char *root, rap_arena *arena,
                                   const char **out) {
    const char *path = property_of(metadata, "write.metadata.path");
    rap_iceberg_table table = {.root = root,
                               .metadata.location = rap_document_text(metadata, "location")};
    *out = NULL;
    if (!path || !table.metadata.location) return RAP_OK;
    rap_status_free(rap_url_parse(arena, table.metadata.location, &table.parsed_location));
    RAP_TRY(root ? rap_iceberg_resolve(&table, path, arena, out) : RAP_OK);
    return rap_status_prefix(rap_url_parse(arena, root ? *out : path, out), "write.metadata.path");
}

static bool is_other_file(void *state, const char *path, bool is_folder) {
    (void)state;
    const char *slash = strrchr(path, '/');
    return !is_folder && !rap_iceberg_is_metadata_file(slash ? slash + 1 : path);
}

/* A table that has had write.metadata.path from its start has no usual folder. Another one under
 * `root` counts if the files in it say that they belong there. */
static rap_status find_unusual_folder(const rap_context *context, const char *root,
                                      rap_arena *arena, const char **folder,
                                      rap_iceberg_metadata_file *current) {
    rap_object_list files = {0};
    RAP_TRY(
        rap_store_list(context, root, &(rap_list_options){.skip = is_other_file}, arena, &files));
    if (!files.count) return rap_fail(RAP_NOT_FOUND, "%s holds no Iceberg metadata file", root);
    *folder = rap_url_parent(arena, files.items->url);
    RAP_TRY(rap_iceberg_find_current(context, *folder, arena, current));
    const char *location = rap_document_text(current->json, "location"),
               *own = property_of(current->json, "write.metadata.path");
    const char *next = NULL;
    if (location && own && path_inside(location, own))
        RAP_TRY(find_next_folder(current->json, root, arena, &next));
    if (next && strcmp(next, *folder) == 0) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_FAILED_PRECONDITION,
                 "%s holds the metadata of an Iceberg table, but is not that table's folder", root),
        "give the table's folder or its catalog as the source, or the file %s", current->url);
}

/* Follows the table from its usual metadata folder to each one that write.metadata.path names. */
static rap_status read_folder(const rap_context *context, const char *root, rap_arena *arena,
                              json_object **out) {
    const char *folder = rap_url_join(arena, root, "metadata");
    rap_iceberg_metadata_file current;
    rap_status status = rap_iceberg_find_current(context, folder, arena, &current);
    if (rap_status_code(status) == RAP_NOT_FOUND) {
        rap_status_free(status);
        status = find_unusual_folder(context, root, arena, &folder, &current);
    }
    RAP_TRY(status);
    for (int moves = 0; moves <= MAX_MOVES; moves++) {
        *out = current.json;
        const char *next = NULL;
        RAP_TRY(find_next_folder(current.json, root, arena, &next));
        if (!next || strcmp(next, folder) == 0) return RAP_OK;
        bool has_moved = false;
        RAP_TRY(rap_iceberg_find_moved(context, folder = next, arena, &current, &has_moved));
        if (!has_moved) return RAP_OK;
    }
    return rap_fail(RAP_FAILED_PRECONDITION,
                    "%s has changed its write.metadata.path more than %d times", root, MAX_MOVES);
}

rap_status rap_iceberg_last_commit(const rap_context *context, const char *folder,
                                   rap_table_commit *out) {
    RAP_ARENA(arena);
    json_object *json = NULL;
    rap_status status = read_folder(context, folder, &arena, &json);
    /* Converters leave files that do not descend from each other, and any of them shows that. */
    if (rap_status_code(status) == RAP_FAILED_PRECONDITION)
        rap_status_free(rap_iceberg_read_newest(context, rap_url_join(&arena, folder, "metadata"),
                                                &arena, &json));
    *out = (rap_table_commit){.time = rap_document_integer(json, "last-updated-ms", 0)};
    /* An engine that takes the table over keeps the properties, but no longer updates them. */
    const char *converted = property_of(json, "delta-timestamp");
    if (converted) out->is_mirror = (double)out->time - g_ascii_strtod(converted, NULL) < DAY_MS;
    json_object *snapshots = rap_document_member(json, "snapshots");
    json_object *last = rap_document_item(snapshots, rap_document_length(snapshots) - 1);
    out->is_mirror |=
        property_of(json, RAP_TABLE_XTABLE_KEY) ||
        rap_document_member(rap_document_member(last, "summary"), RAP_TABLE_XTABLE_KEY);
    if (!out->is_mirror) return status;
    rap_status_free(status);
    return RAP_OK;
}

/* A dataset that was made from one file would otherwise stay on it without a word. */
static rap_status check_not_superseded(const rap_context *context, const rap_iceberg_table *table,
                                       json_object *json) {
    RAP_ARENA(arena);
    if (rap_url_scheme(table->source) == RAP_SCHEME_HTTP) return RAP_OK;
    const char *folders[2] = {rap_url_parent(&arena, table->source)}, *later = NULL;
    RAP_TRY(find_next_folder(json, table->root, &arena, &folders[1]));
    if (!folders[1]) folders[1] = rap_url_join(&arena, table->root, "metadata");
    const rap_iceberg_metadata_file file = {table->source, json};
    rap_status status = rap_iceberg_find_descendant(context, folders[0], &file, &arena, &later);
    if (!status && !later && strcmp(folders[0], folders[1]) != 0 &&
        rap_url_scheme(folders[1]) != RAP_SCHEME_HTTP)
        status = rap_iceberg_find_descendant(context, folders[1], &file, &arena, &later);
    if (status)
        return rap_status_with_hint(
            rap_status_prefix(status, "cannot tell whether %s is still the table's metadata",
                              table->source),
            "give the current metadata file as the source");
    if (!later) return RAP_OK;
    return rap_status_with_hint(rap_fail(RAP_FAILED_PRECONDITION,
                                         "%s is no longer the table's metadata: %s follows it",
                                         table->source, later),
                                "give the table's folder or its catalog as the source to follow "
                                "it, or name a file to serve that one");
}

/* The table's folder if `file` is in its usual place there, else NULL. */
static const char *folder_around(const char *file, const rap_iceberg_metadata *metadata,
                                 rap_arena *arena) {
    const char *parent = rap_url_parent(arena, file);
    if (!g_str_has_suffix(parent, "/metadata")) return NULL;
    const char *list = metadata->manifest_list;
    const char *usual = rap_url_join(arena, metadata->location, "metadata");
    return !list || path_inside(usual, list) ? rap_url_parent(arena, parent) : NULL;
}

rap_status rap_iceberg_locate(const rap_table_request *request, rap_arena *arena,
                              rap_iceberg_table *out) {
    RAP_ARENA(scratch);
    const rap_context *context = request->context;
    const char *source = request->source;
    json_object *json = NULL;
    *out = (rap_iceberg_table){.source = rap_arena_text(arena, rap_bytes_of_text(source))};
    bool is_in_catalog = rap_metastore_kind_of(source) == RAP_METASTORE_ICEBERG;
    bool is_file = !is_in_catalog && rap_iceberg_has_metadata_suffix(source);
    if (is_in_catalog) {
        RAP_TRY(rap_iceberg_rest_load(
            context, source, request->selector.kind == RAP_SELECT_SNAPSHOT, &scratch, &json));
    } else {
        RAP_TRY(rap_url_parse(arena, source, &out->source));
        RAP_TRY((is_file ? rap_iceberg_read_metadata : read_folder)(context, out->source, &scratch,
                                                                    &json));
    }
    const char *name = rap_url_display(&scratch, out->source);
    RAP_TRY(rap_status_prefix(
        rap_iceberg_metadata_parse(json, request->selector, arena, &out->metadata), "%s", name));
    rap_bytes text = rap_document_bytes(json);
    const char *selected = rap_table_selector_append(&scratch, out->source, request->selector);
    out->stamp =
        XXH3_64bits_withSeed(text.data, text.size, XXH3_64bits(selected, strlen(selected)));

    if (!is_in_catalog)
        out->root = is_file ? folder_around(out->source, &out->metadata, arena) : out->source;
    rap_status status = rap_url_parse(arena, out->metadata.location, &out->parsed_location);
    if (!out->root) {
        out->root = out->parsed_location;
        RAP_TRY(rap_status_prefix(status ? status : rap_url_check_storable(out->root), "%s", name));
    }
    rap_status_free(status);
    bool is_followed = request->is_refresh && request->selector.kind != RAP_SELECT_SNAPSHOT;
    return is_file && is_followed ? check_not_superseded(context, out, json) : RAP_OK;
}

rap_status rap_iceberg_resolve(const rap_iceberg_table *table, const char *path, rap_arena *arena,
                               const char **url) {
    if (!path) return rap_fail(RAP_DATA_LOSS, "the metadata names a file with no path");
    const char *inside = path_inside(table->metadata.location, path);
    if (!inside) {
        RAP_TRY(rap_table_resolve(arena, table->root, path, url));
        /* One table can spell its location in several ways: s3a:// and s3://, file:/ and /. */
        if (!table->parsed_location || rap_url_relative(table->root, *url)) return RAP_OK;
        inside = rap_url_relative(table->parsed_location, *url);
        if (!inside) return RAP_OK;
    }
    if (inside[0] != '/') return rap_table_resolve(arena, table->root, inside, url);
    *url = rap_url_join(arena, table->root, inside);
    return RAP_OK;
}
