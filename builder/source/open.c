#include "builder/source/open.h"

static bool has_field_ids(const rap_parquet_schema *schema) {
    for (size_t i = 1; i < schema->element_count; i++)
        if (schema->elements[i].has_field_id) return true;
    return false;
}

static void stamp_children(rap_parquet_element *elements, const rap_parquet_shape *shape,
                           const rap_field *mapping) {
    if (shape->field->kind == RAP_KIND_VARIANT || mapping->child_count == 0) return;
    for (size_t i = 0; i < shape->child_count; i++) {
        const rap_parquet_shape *child = &shape->children[i];
        const rap_field *mapped = shape->field->kind == RAP_KIND_STRUCT
                                      ? rap_field_child(mapping, child->field->name)
                                      : &mapping->children[0];
        if (!mapped) continue;
        /* In the oldest form of list, one element stands for the list and for its items. */
        if (mapped->has_id && child->element != shape->element) {
            elements[child->element].has_field_id = true;
            elements[child->element].field_id = mapped->id;
        }
        stamp_children(elements, child, mapped);
    }
}

static rap_status apply_name_mapping(const rap_listing *listing, rap_parquet_schema_options options,
                                     rap_arena *arena, rap_parquet_schema *schema) {
    if (!listing->name_mapping || (has_field_ids(schema) && !listing->mapping_overrides_ids))
        return RAP_OK;
    size_t count = schema->element_count;
    rap_parquet_element *elements =
        rap_arena_duplicate(arena, schema->elements, count * sizeof *elements);
    for (size_t i = 0; i < count; i++) elements[i].has_field_id = false;
    stamp_children(elements, schema->shape, listing->name_mapping);
    return rap_parquet_schema_build(elements, count, options, arena, schema);
}

const rap_column *rap_listing_unshadowed_constants(rap_arena *arena, const rap_field *own,
                                                   const rap_column *constants) {
    if (!constants) return NULL;
    size_t count = constants->field->child_count, kept = 0;
    rap_field *fields = RAP_NEW(arena, rap_field, count);
    rap_column *columns = RAP_NEW(arena, rap_column, count);
    for (size_t i = 0; i < count; i++) {
        if (rap_field_match(own, &constants->field->children[i], 0)) continue;
        fields[kept] = constants->field->children[i];
        columns[kept] = constants->children[i];
        columns[kept].field = &fields[kept];
        kept++;
    }
    if (kept == 0) return NULL;
    if (kept == count) return constants;
    rap_column *row = RAP_NEW(arena, rap_column, 1);
    *row = (rap_column){
        .field = rap_field_struct(arena, fields, kept), .length = 1, .children = columns};
    return row;
}

const rap_field *rap_listing_schema_with(rap_arena *arena, const rap_field *own,
                                         const rap_field *constants) {
    if (!constants) return own;
    size_t count = own->child_count + constants->child_count;
    rap_field *fields = RAP_NEW_RAW(arena, rap_field, count);
    for (size_t i = 0; i < count; i++)
        fields[i] =
            i < own->child_count ? own->children[i] : constants->children[i - own->child_count];
    return rap_field_struct(arena, fields, count);
}

rap_column rap_listing_add_constants(rap_arena *arena, const rap_column *batch,
                                     const rap_column *constants) {
    if (!constants) return *batch;
    rap_column out = *batch;
    out.field = rap_listing_schema_with(arena, batch->field, constants->field);
    out.children = RAP_NEW_RAW(arena, rap_column, out.field->child_count);
    size_t own = batch->field->child_count;
    for (size_t i = 0; i < own; i++) out.children[i] = batch->children[i];
    for (size_t i = own; i < out.field->child_count; i++) {
        rap_value value = rap_column_value(&constants->children[i - own], 0);
        out.children[i] = rap_column_constant(arena, &out.field->children[i], value, batch->length);
    }
    return out;
}

static rap_status pin(const rap_context *context, const rap_object *listed, rap_arena *arena,
                      const rap_object **out) {
    *out = listed;
    if (listed->identity) return RAP_OK;
    rap_object *object = RAP_NEW(arena, rap_object, 1);
    RAP_TRY(rap_store_stat(context, listed->url, arena, object));
    object->path = listed->path;
    *out = object;
    return RAP_OK;
}

rap_status rap_listing_open_file(const rap_listing *listing, const rap_context *context,
                                 const rap_listed_file *file, rap_parquet_schema_options options,
                                 rap_arena *arena, rap_opened_file *out) {
    RAP_TRY(pin(context, &file->object, arena, &out->object));
    rap_source *source = RAP_NEW(arena, rap_source, 1);
    *source = rap_store_source(context, out->object, arena);
    rap_status status = rap_parquet_file_open(source, options, arena, &out->parquet);
    if (rap_status_code(status) == RAP_INVALID_ARGUMENT && listing->kind == RAP_LISTING_FILES)
        return rap_status_with_hint(status, "if it is not data, pass --exclude '%s'",
                                    file->object.path);
    RAP_TRY(status);
    RAP_TRY(rap_status_prefix(apply_name_mapping(listing, options, arena, &out->parquet.schema),
                              "%s", source->name));
    const rap_field *own = out->parquet.schema.root;
    out->constants = rap_listing_unshadowed_constants(arena, own, file->constants);
    out->schema =
        rap_listing_schema_with(arena, own, out->constants ? out->constants->field : NULL);
    return RAP_OK;
}
