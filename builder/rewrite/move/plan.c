#include "builder/rewrite/move/plan.h"

#include "builder/rewrite/options/columns.h"
#include "builder/rewrite/rows/payload.h"

/* ---- Schemas ---- */

static size_t place_in(const rap_field *schema, const char *name) {
    const rap_field *field = rap_field_child(schema, name);
    return field && strcmp(field->name, name) == 0 ? (size_t)(field - schema->children) : SIZE_MAX;
}

static rap_status check_keys(const rap_rewrite_plan *plan) {
    for (size_t i = 0; i < plan->order.key_count; i++) {
        const rap_path *key = &plan->order.columns[i];
        if (rap_blobs_hold(plan->blobs, key->steps[0]))
            return rap_fail(RAP_INVALID_ARGUMENT, "--blob cannot hold the key %s", key->text);
        if (plan->options->cogroup && key->depth > 1)
            return rap_fail(RAP_INVALID_ARGUMENT,
                            "--cogroup needs keys that are top-level columns, and %s is not",
                            key->text);
        if (plan->options->cogroup && key->field->kind == RAP_KIND_FLOAT)
            return rap_fail(RAP_INVALID_ARGUMENT,
                            "--cogroup cannot take the float key %s: 0.0 and -0.0 are one key",
                            key->text);
    }
    return RAP_OK;
}

static bool is_in_folders(const rap_rewrite_plan *plan, const rap_field *column) {
    return rap_folders_hold(plan->order.folders, column) &&
           place_in(plan->read, column->name) != SIZE_MAX;
}

/* A cogroup's list cannot hold a folder's typed column: readers would take the folder's text. */
static bool stays_outside_list(const rap_rewrite_plan *plan, const rap_field *column) {
    for (size_t i = 0; i < plan->order.key_count; i++)
        if (strcmp(plan->order.columns[i].text, column->name) == 0) return true;
    return column->kind != RAP_KIND_FLOAT && rap_folders_name(plan->order.folders, column) &&
           !is_in_folders(plan, column);
}

static const rap_field *choose_flat_columns(rap_rewrite_plan *plan, rap_arena *arena) {
    const rap_field *stored = rap_blobs_stored_schema(plan->blobs);
    size_t *places = RAP_NEW(arena, size_t, stored->child_count), count = 0;
    rap_field *fields = RAP_NEW(arena, rap_field, stored->child_count);
    for (int is_listed = 0; is_listed < 2; is_listed++) {
        plan->cogroup_keys = count;
        for (size_t i = 0; i < stored->child_count; i++) {
            const rap_field *column = &stored->children[i];
            bool is_outside = plan->options->cogroup && stays_outside_list(plan, column);
            if (is_outside == is_listed || (!is_outside && is_in_folders(plan, column))) continue;
            fields[count] = *column;
            places[count++] = i;
        }
    }
    plan->flat_columns = places;
    return rap_field_struct(arena, fields, count);
}

static rap_status cogroup_fields(const rap_rewrite_plan *plan, const rap_field *flat,
                                 rap_arena *arena, const rap_field **out) {
    size_t keys = plan->cogroup_keys;
    if (keys == flat->child_count)
        return rap_fail(RAP_INVALID_ARGUMENT, "--cogroup needs a column beside the key");
    const rap_field *taken = rap_field_child(plan->content, RAP_COGROUP_COLUMN);
    if (taken && (stays_outside_list(plan, taken) || is_in_folders(plan, taken)))
        return rap_fail(RAP_INVALID_ARGUMENT, "--cogroup needs the name `%s` for its list",
                        RAP_COGROUP_COLUMN);
    rap_field *fields = RAP_NEW(arena, rap_field, keys + 1);
    memcpy(fields, flat->children, keys * sizeof *fields);
    rap_field *item = RAP_NEW(arena, rap_field, 1);
    *item = (rap_field){.name = "element",
                        .kind = RAP_KIND_STRUCT,
                        .children = flat->children + keys,
                        .child_count = flat->child_count - keys};
    fields[keys] = (rap_field){
        .name = RAP_COGROUP_COLUMN, .kind = RAP_KIND_LIST, .children = item, .child_count = 1};
    *out = rap_field_struct(arena, fields, keys + 1);
    return RAP_OK;
}

static rap_status bind_schemas(rap_rewrite_plan *plan, rap_arena *arena) {
    const rap_field *fields = choose_flat_columns(plan, arena);
    if (fields->child_count == 0)
        return rap_fail(RAP_INVALID_ARGUMENT,
                        "the files would have no column beside their folders'");
    RAP_TRY(rap_parquet_schema_of_fields(fields, arena, &plan->flat));
    RAP_TRY(rap_blobs_annotate(plan->blobs, plan->flat.shape, arena, &plan->flat));
    plan->file.schema = &plan->flat;
    const rap_field *form = plan->order.input->table_form;
    if (!plan->options->cogroup && !form) return RAP_OK;

    rap_parquet_schema *stored = RAP_NEW(arena, rap_parquet_schema, 1);
    plan->file.schema = stored;
    if (form) return rap_parquet_schema_of_fields(form, arena, stored);
    RAP_TRY(cogroup_fields(plan, fields, arena, &fields));
    RAP_TRY(rap_parquet_schema_of_fields(fields, arena, stored));
    return rap_blobs_annotate(plan->blobs, stored->shape->children[plan->cogroup_keys].children,
                              arena, stored);
}

/* ---- Leaves. The flat schema and the file's number them alike. ---- */

static rap_status restore_spatial_types(const rap_rewrite_plan *plan,
                                        const rap_rewrite_input *input) {
    rap_parquet_element *elements = (rap_parquet_element *)plan->file.schema->elements;
    for (size_t leaf = 0; leaf < plan->flat.leaf_count; leaf++) {
        const rap_parquet_leaf *flat = &plan->flat.leaves[leaf];
        rap_bytes type = rap_rewrite_input_spatial_type(input, flat->name);
        if (type.data && flat->field->annotation >= RAP_ANNOTATION_GEOMETRY)
            elements[plan->file.schema->leaves[leaf].element].logical_type = type;
        else if (type.data && !input->listing->schema)
            return rap_fail(
                RAP_FAILED_PRECONDITION,
                "column `%s` has a coordinate system in only some of the source's files",
                flat->name);
    }
    return RAP_OK;
}

static rap_status add_to_group(const rap_rewrite_plan *plan, const char *name, uint32_t group,
                               rap_arena *arena, uint32_t *groups) {
    const rap_field *column = rap_field_child(plan->content, name);
    if (column && is_in_folders(plan, column)) return RAP_OK;
    const rap_parquet_shape *shape;
    RAP_TRY(rap_rewrite_find_shape(&plan->flat, name, arena, &shape));
    for (size_t leaf = shape->first_leaf; leaf < shape->first_leaf + shape->leaf_count; leaf++) {
        if (groups[leaf] != RAP_LAYOUT_NO_GROUP)
            return rap_fail(RAP_INVALID_ARGUMENT, "%s is named twice", name);
        groups[leaf] = group;
    }
    return RAP_OK;
}

/* Numbers groups with no gap, in order of their first leaves. */
static rap_status number_groups(const rap_rewrite_plan *plan, rap_arena *arena, uint32_t *groups) {
    uint32_t *numbers = RAP_NEW(arena, uint32_t, plan->options->groups.count + 1), count = 0;
    for (size_t leaf = 0; leaf < plan->flat.leaf_count; leaf++) {
        if (groups[leaf] == RAP_LAYOUT_NO_GROUP) continue;
        uint32_t *number = &numbers[groups[leaf]];
        if (!*number || plan->options->layout == RAP_LAYOUT_FRAMES) *number = ++count;
        groups[leaf] = *number - 1;
    }
    return count ? RAP_OK : rap_fail(RAP_INVALID_ARGUMENT, "--group names no column of the files");
}

static rap_status bind_groups(rap_rewrite_plan *plan, rap_arena *arena) {
    rap_column_groups given = plan->options->groups;
    uint32_t *groups = RAP_NEW(arena, uint32_t, plan->flat.leaf_count);
    plan->file.groups = groups;
    for (size_t leaf = 0; given.count && leaf < plan->flat.leaf_count; leaf++)
        groups[leaf] = RAP_LAYOUT_NO_GROUP;
    for (uint32_t group = 0; group < given.count; group++) {
        rap_names names = given.items[group].columns;
        for (size_t i = 0; i < names.count; i++)
            RAP_TRY(rap_status_prefix(add_to_group(plan, names.items[i], group, arena, groups),
                                      "--group"));
    }
    return number_groups(plan, arena, groups);
}

static rap_status bind_metadata(rap_rewrite_plan *plan, rap_metadata_merge *metadata,
                                rap_arena *arena, const rap_categories **categories) {
    for (size_t i = 0; i < plan->read->child_count; i++)
        if (is_in_folders(plan, &plan->read->children[i]))
            RAP_TRY(rap_metadata_merge_check_folder(metadata, plan->read->children[i].name));
    rap_metadata_target target = {plan->read, plan->file.schema,
                                  plan->options->cogroup ? RAP_COGROUP_COLUMN : NULL};
    rap_key_value_list pairs;
    RAP_TRY(rap_metadata_merge_finish(metadata, &target, &pairs, categories));
    rap_blobs_describe(plan->blobs, arena, &pairs);
    rap_key_value_list more = plan->order.input->table_pairs;
    for (size_t i = 0; i < more.count; i++) *RAP_PUSH(arena, &pairs) = more.items[i];
    plan->file.key_values = pairs.items;
    plan->file.key_value_count = pairs.count;
    return RAP_OK;
}

static rap_status bind_chunks(rap_rewrite_plan *plan, const rap_categories **categories,
                              rap_arena *arena) {
    const rap_rewrite_options *options = plan->options;
    const rap_encode_choice *encodings;
    RAP_TRY(rap_rewrite_encodings(&plan->flat, options->encodings, arena, &encodings));
    rap_chunk_options *chunks = RAP_NEW(arena, rap_chunk_options, plan->flat.leaf_count);
    plan->file.chunks = chunks;
    rap_parquet_codec codec = options->has_codec ? options->codec : RAP_PARQUET_ZSTD;
    for (size_t leaf = 0; leaf < plan->flat.leaf_count; leaf++) {
        rap_encode_choice encoding = encodings[leaf];
        chunks[leaf] = (rap_chunk_options){encoding, codec, .level = options->level,
                                           .is_seekable = options->is_seekable};
        bool is_prepared =
            options->layout != RAP_LAYOUT_PLAIN && plan->file.groups[leaf] != RAP_LAYOUT_NO_GROUP;
        /* Any may be a hidden row's alone, and only an order makes a used one worth listing. */
        if (categories[leaf] && (categories[leaf]->is_ordered || !options->without_hidden)) {
            rap_categories kept = rap_categories_without(
                categories[leaf], plan->flat.leaves[leaf].name, options->unused_categories, arena);
            RAP_TRY(rap_categories_keep(&kept, plan->flat.leaves[leaf].name, is_prepared,
                                        &chunks[leaf]));
        }
        if (!is_prepared || options->layout < RAP_LAYOUT_FRAMES) continue;
        if (encoding == RAP_ENCODE_DELTA || encoding == RAP_ENCODE_BYTE_STREAM_SPLIT)
            return rap_status_with_hint(
                rap_fail(RAP_INVALID_ARGUMENT,
                         "--encoding %s does not fit --layout %s, where a key's values of %s must "
                         "decode alone",
                         rap_encode_choice_name(encoding), rap_layout_kind_name(options->layout),
                         plan->flat.leaves[leaf].name),
                "use --group to give the layout to the other columns");
        if (codec != RAP_PARQUET_ZSTD) chunks[leaf].level = 0;
        chunks[leaf].codec = RAP_PARQUET_ZSTD;
    }
    return RAP_OK;
}

/* A column that folders hold is the same in all of a file's rows, so it does not end the order. */
static void bind_sorting(rap_rewrite_plan *plan, rap_arena *arena) {
    const rap_row_order *order = &plan->order;
    size_t count = order->curve_leads                                 ? 0
                   : order->clustered_count || plan->options->cogroup ? order->key_count
                                                                      : order->column_count;
    rap_parquet_sorting_column *columns = RAP_NEW(arena, rap_parquet_sorting_column, count);
    plan->file.sorting_columns = columns;
    for (size_t i = 0; i < count; i++) {
        const rap_path *path = &order->columns[i];
        if (rap_blobs_hold(plan->blobs, path->steps[0])) return;
        const rap_field *field = rap_path_field(path, plan->flat.root);
        for (size_t leaf = 0; field && leaf < plan->flat.leaf_count; leaf++)
            if (plan->flat.leaves[leaf].field == field)
                columns[plan->file.sorting_column_count++] =
                    (rap_parquet_sorting_column){(int32_t)leaf, order->is_descending[i], false};
    }
}

/* ---- The plan ---- */

static rap_status check_blobs(const rap_rewrite_plan *plan) {
    for (size_t i = 0; i < plan->read->child_count; i++) {
        const rap_field *column = &plan->read->children[i];
        if (rap_folders_hold(plan->order.folders, column) && rap_blobs_hold(plan->blobs, column))
            return rap_folders_fail_held("--blob", column->name);
    }
    return RAP_OK;
}

rap_status rap_rewrite_plan_bind(const rap_rewrite_options *options, const rap_rewrite_input *input,
                                 rap_metadata_merge *metadata, rap_arena *arena,
                                 rap_rewrite_plan *out) {
    *out = (rap_rewrite_plan){.options = options,
                              .file = {.layout = options->layout, .alignment = options->alignment}};
    RAP_TRY(rap_rewrite_drop(input->schema, options->drops, arena, &out->read));
    RAP_TRY(rap_row_order_bind(options, input, out->read, arena, &out->order));
    RAP_TRY(rap_rounder_new(options->roundings, arena, &out->rounder));
    RAP_TRY(rap_rounder_check(out->rounder, out->read));
    RAP_TRY(rap_blobs_new(options, out->read, arena, &out->blobs));
    out->content = rap_blobs_schema(out->blobs);
    RAP_TRY(check_keys(out));
    RAP_TRY(check_blobs(out));
    RAP_TRY(bind_schemas(out, arena));
    RAP_TRY(restore_spatial_types(out, input));
    RAP_TRY(bind_groups(out, arena));
    const rap_categories **categories =
        RAP_NEW(arena, const rap_categories *, out->flat.leaf_count);
    RAP_TRY(bind_metadata(out, metadata, arena, categories));
    RAP_TRY(bind_chunks(out, categories, arena));
    bind_sorting(out, arena);

    return RAP_OK;
}

rap_status rap_rewrite_plan_pack(const rap_rewrite_plan *plan, const rap_column *stored,
                                 rap_arena *arena, rap_sort_row *rows) {
    size_t count = plan->flat.root->child_count;
    rap_column flat = {.field = plan->flat.root,
                       .length = stored->length,
                       .children = RAP_NEW_RAW(arena, rap_column, count)};
    for (size_t i = 0; i < count; i++) flat.children[i] = stored->children[plan->flat_columns[i]];
    rap_parquet_values *leaves = RAP_NEW(arena, rap_parquet_values, plan->flat.leaf_count);
    RAP_TRY(rap_parquet_shred(&plan->flat, &flat, arena, leaves));
    rap_payload_pack(&plan->flat, leaves, flat.length, arena, rows);
    return RAP_OK;
}
