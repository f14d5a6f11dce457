#include "builder/rewrite/metadata/geo.h"

#include <glib.h>

static json_object *columns_of(json_object *document) {
    json_object *columns = rap_document_member(document, "columns");
    return json_object_is_type(columns, json_type_object) ? columns : NULL;
}

/* The column that holds a geometry's bounding boxes, or NULL. */
static const char *covering_of(json_object *geometry) {
    json_object *box = rap_document_member(rap_document_member(geometry, "covering"), "bbox");
    return rap_document_as_text(rap_document_item(rap_document_member(box, "xmin"), 0));
}

bool rap_geo_drop(json_object *document, const rap_drop *drops) {
    json_object *columns = columns_of(document);
    if (!columns) return false;
    for (size_t i = 0; i < drops->children.count; i++)
        json_object_object_del(columns, drops->children.items[i].name);
    const char *first = NULL;
    json_object_iter column;
    json_object_object_foreachC(columns, column) {
        if (!first) first = column.key;
        if (rap_drop_child(drops, covering_of(column.val)))
            json_object_object_del(column.val, "covering");
    }
    if (first && rap_drop_child(drops, rap_document_text(document, "primary_column")))
        rap_document_set_text(document, "primary_column", first);
    return first != NULL;
}

/* ---- Merging ---- */

/* With no `crs`, coordinates are longitude and latitude. They are so under EPSG:4326 too, since
 * GeoParquet fixes the order of the axes. Returns NULL for a system with no id. */
static const char *crs_id(json_object *geometry, rap_arena *arena) {
    if (!json_object_object_get_ex(geometry, "crs", NULL)) return "OGC:CRS84";
    json_object *id = rap_document_member(rap_document_member(geometry, "crs"), "id");
    json_object *code = rap_document_member(id, "code");
    const char *authority = rap_document_text(id, "authority");
    if (!authority || !code) return NULL;
    const char *name = rap_arena_format(arena, "%s:%s", authority, json_object_get_string(code));
    return strcmp(name, "EPSG:4326") == 0 ? "OGC:CRS84" : name;
}

static bool agree_on(json_object *a, json_object *b, const char *member) {
    return json_object_equal(rap_document_member(a, member), rap_document_member(b, member));
}

static bool is_planar(json_object *geometry) {
    const char *edges = rap_document_text(geometry, "edges");
    return !edges || strcmp(edges, "planar") == 0;
}

static bool have_same_meaning(json_object *a, json_object *b) {
    RAP_ARENA(scratch);
    const char *id = crs_id(a, &scratch);
    return g_strcmp0(id, crs_id(b, &scratch)) == 0 && (id || agree_on(a, b, "crs")) &&
           agree_on(a, b, "encoding") && agree_on(a, b, "epoch") &&
           (agree_on(a, b, "edges") || (is_planar(a) && is_planar(b)));
}

void rap_geo_put_meaning(rap_buffer *out, json_object *document) {
    static const char *const members[] = {"crs", "encoding", "epoch", "edges"};
    if (!columns_of(document)) return;
    json_object_iter geometry;
    json_object_object_foreachC(columns_of(document), geometry) {
        rap_buffer_put_text(out, geometry.key);
        for (size_t i = 0; i < RAP_COUNT(members); i++) {
            json_object *value;
            if (json_object_object_get_ex(geometry.val, members[i], &value))
                rap_buffer_format(out, " %s %s", members[i], json_object_to_json_string(value));
        }
    }
}

/* An empty list of types means any. */
static void merge_geometry(json_object *geometry, json_object *other) {
    static const char *const optional[] = {"bbox", "orientation", "covering"};
    for (size_t i = 0; i < RAP_COUNT(optional); i++)
        if (!agree_on(geometry, other, optional[i])) json_object_object_del(geometry, optional[i]);
    if (!agree_on(geometry, other, "geometry_types"))
        json_object_object_add(geometry, "geometry_types", json_object_new_array());
}

void rap_geo_merge_add(rap_geo_merge *merge, json_object *document, const rap_field *stored,
                       rap_arena *arena) {
    if (!merge->disputed) merge->disputed = rap_document_new(arena);
    json_object *own = columns_of(document);
    if (own && !merge->document)
        merge->document = rap_document_parse(arena, rap_document_bytes(document));
    json_object *columns = columns_of(merge->document);
    for (size_t i = 0; i < stored->child_count; i++) {
        const rap_field *column = &stored->children[i];
        json_object *added = rap_document_member(own, column->name);
        json_object *known = rap_document_member(columns, column->name);
        bool is_disputed = !added && column->kind == RAP_KIND_BINARY && !column->annotation;
        if (json_object_is_type(known, json_type_object) && added) {
            is_disputed = !have_same_meaning(known, added);
            merge_geometry(known, added);
        } else if (added && columns) {
            json_object_object_add(columns, column->name, json_object_get(added));
        }
        if (is_disputed) json_object_object_add(merge->disputed, column->name, NULL);
    }
}

/* ---- Fitting ---- */

static rap_status check_geometry(const rap_geo_merge *merge, const rap_field *column,
                                 const rap_field *fields) {
    if (json_object_object_get_ex(merge->disputed, column->name, NULL))
        return rap_status_with_hint(
            rap_fail(RAP_FAILED_PRECONDITION,
                     "the source's files do not give the geometry `%s` one coordinate system",
                     column->name),
            "rewrite the files of each system by themselves, or --drop the column");
    if (rap_field_child(fields, column->name)) return RAP_OK;
    return rap_fail(RAP_INVALID_ARGUMENT,
                    "the geometry `%s` would lose its coordinate system under --blob or --cogroup, "
                    "since GeoParquet describes only top-level columns",
                    column->name);
}

static void drop_if_absent(rap_drop *drops, const char *name, const rap_field *fields,
                           rap_arena *arena) {
    if (name && !rap_field_child(fields, name))
        *RAP_PUSH(arena, &drops->children) =
            (rap_drop){.name = rap_arena_text(arena, rap_bytes_of_text(name))};
}

rap_status rap_geo_merge_fit(const rap_geo_merge *merge, const rap_field *read,
                             const rap_field *fields, rap_arena *arena, json_object **out) {
    *out = NULL;
    if (!columns_of(merge->document)) return RAP_OK;
    rap_drop drops = {0};
    json_object_iter geometry;
    json_object_object_foreachC(columns_of(merge->document), geometry) {
        const rap_field *column = rap_field_child(read, geometry.key);
        if (column) RAP_TRY(check_geometry(merge, column, fields));
        drop_if_absent(&drops, geometry.key, fields, arena);
        drop_if_absent(&drops, covering_of(geometry.val), fields, arena);
    }
    if (rap_geo_drop(merge->document, &drops)) *out = merge->document;
    return RAP_OK;
}
