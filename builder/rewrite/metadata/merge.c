#include "builder/rewrite/metadata/merge.h"

#include "builder/rewrite/metadata/arrow_merge.h"
#include "builder/rewrite/metadata/geo.h"
#include "builder/rewrite/metadata/metadata.h"
#include "builder/rewrite/metadata/spark.h"
#include "lib/base/key_set.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/parquet/calendar.h"
#include "lib/parquet/layout/directory.h"

#include <xxhash.h>

/* The most keys that a warning names. */
#define MOST_NAMED_KEYS 20

/* The merged form of the documents that files have under one key. */
typedef struct {
    json_object *merged;
    size_t files;
} merged_document;

struct rap_metadata_merge {
    rap_arena *arena;
    size_t files, arrow_files;
    bool has_hive_calendar; /* Some file tells Hive which calendar its dates are in. */
    const rap_field *first_schema;
    rap_key_value_list common;
    rap_key_value_list left_out; /* Only the keys count. */
    rap_arrow_merge *arrow;
    rap_key_set arrow_keys; /* Of the metadata inside the first Arrow schema. */
    merged_document pandas, spark;
    rap_geo_merge geo;
};

static bool is_key(rap_bytes key, const char *name) {
    return rap_bytes_equal(key, rap_bytes_of_text(name));
}

static json_object *parse_value(const rap_key_value_list *pairs, const char *key,
                                rap_arena *arena) {
    const rap_parquet_key_value *pair = rap_key_value_find(pairs, rap_bytes_of_text(key));
    return pair && pair->value.size ? rap_document_parse(arena, pair->value) : NULL;
}

/* ---- One file ---- */

static void add_new_pairs(rap_key_value_list *list, rap_key_set *keys,
                          const rap_parquet_key_value *pairs, size_t count, rap_arena *arena) {
    for (size_t i = 0; i < count; i++)
        if (rap_key_set_add(keys, pairs[i].key) == list->count) *RAP_PUSH(arena, list) = pairs[i];
}

rap_status rap_file_metadata_read(const rap_parquet_file *file, rap_arena *arena,
                                  rap_file_metadata *out) {
    *out = (rap_file_metadata){.file = file};
    RAP_CLEANUP(rap_key_set_free) rap_key_set keys = {0};
    add_new_pairs(&out->pairs, &keys, file->footer.key_values, file->footer.key_value_count, arena);
    rap_bytes encoded = rap_parquet_file_metadata(file, RAP_ARROW_SCHEMA_KEY);
    rap_embedded_field *arrow = RAP_NEW(arena, rap_embedded_field, 1);
    if (encoded.size && rap_embedded_schema_decode(encoded, arena, arrow)) {
        out->arrow = arrow;
        add_new_pairs(&out->pairs, &keys, arrow->metadata.items, arrow->metadata.count, arena);
        RAP_TRY(rap_categories_read(file, arrow, arena, &out->categories));
    }
    out->pandas = parse_value(&out->pairs, RAP_PANDAS_KEY, arena);
    out->index = rap_pandas_store_index(out->pandas, file->schema.root, file->row_count, arena);
    return RAP_OK;
}

uint64_t rap_file_metadata_digest(const rap_file_metadata *file) {
    RAP_ARENA(scratch);
    RAP_BUFFER(facts);
    const rap_parquet_schema *schema = &file->file->schema;
    rap_arrow_merge *alone = rap_arrow_merge_new(&scratch);
    rap_arrow_merge_add(alone, schema->shape, file->arrow, file->categories);
    for (size_t i = 0; i < schema->root->child_count; i++)
        rap_buffer_put_u64(&facts, rap_arrow_merge_meaning(alone, schema->root->children[i].name));
    for (size_t i = 0; i < schema->leaf_count; i++)
        if (schema->leaves[i].field->annotation >= RAP_ANNOTATION_GEOMETRY)
            rap_buffer_put_bytes(&facts, schema->elements[schema->leaves[i].element].logical_type);
    rap_geo_put_meaning(&facts, parse_value(&file->pairs, RAP_GEO_KEY, &scratch));
    const rap_parquet_key_value *spark =
        rap_key_value_find(&file->pairs, rap_bytes_of_text(RAP_SPARK_SCHEMA_KEY));
    if (spark) rap_buffer_put_bytes(&facts, spark->value);
    if (file->index.column) rap_buffer_put_text(&facts, file->index.column);
    rap_buffer_put_u8(&facts, file->index.is_default);
    return XXH3_64bits(facts.data, facts.size);
}

/* ---- Merging ---- */

static void free_keys(void *keys) {
    rap_key_set_free(keys);
}

rap_metadata_merge *rap_metadata_merge_new(rap_arena *arena) {
    rap_metadata_merge *self = RAP_NEW(arena, rap_metadata_merge, 1);
    *self = (rap_metadata_merge){.arena = arena, .arrow = rap_arrow_merge_new(arena)};
    rap_arena_defer(arena, free_keys, &self->arrow_keys);
    return self;
}

static bool is_copied_unread(rap_parquet_key_value pair) {
    return !is_key(pair.key, RAP_ARROW_SCHEMA_KEY) && !is_key(pair.key, RAP_PANDAS_KEY) &&
           !is_key(pair.key, RAP_SPARK_SCHEMA_KEY) && !is_key(pair.key, RAP_GEO_KEY) &&
           !is_key(pair.key, RAP_LAYOUT_METADATA_KEY) && !is_key(pair.key, RAP_HIVE_CALENDAR_KEY) &&
           !rap_spark_marks_legacy_calendar(pair.key, pair.value);
}

static void leave_out(rap_metadata_merge *self, rap_bytes key) {
    if (self->left_out.count < MOST_NAMED_KEYS && !rap_key_value_find(&self->left_out, key))
        *RAP_PUSH(self->arena, &self->left_out) =
            (rap_parquet_key_value){.key = rap_arena_copy(self->arena, key)};
}

static void copy_pairs(rap_metadata_merge *self, const rap_key_value_list *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        rap_parquet_key_value pair = pairs->items[i];
        if (!is_copied_unread(pair)) continue;
        pair.key = rap_arena_copy(self->arena, pair.key);
        if (pair.value.data) pair.value = rap_arena_copy(self->arena, pair.value);
        *RAP_PUSH(self->arena, &self->common) = pair;
    }
}

static void intersect_pairs(rap_metadata_merge *self, const rap_key_value_list *pairs) {
    RAP_CLEANUP(rap_key_set_free) rap_key_set places = {0};
    rap_key_value_list *common = &self->common;
    for (size_t i = 0; i < common->count; i++) rap_key_set_add(&places, common->items[i].key);
    RAP_ARENA(scratch);
    bool *is_shared = RAP_NEW(&scratch, bool, common->count);
    for (size_t i = 0; i < pairs->count; i++) {
        size_t place = rap_key_set_add(&places, pairs->items[i].key);
        if (place < common->count)
            is_shared[place] = rap_bytes_equal(common->items[place].value, pairs->items[i].value);
        else if (is_copied_unread(pairs->items[i]))
            leave_out(self, pairs->items[i].key);
    }
    size_t kept = 0;
    for (size_t i = 0; i < common->count; i++) {
        if (is_shared[i])
            common->items[kept++] = common->items[i];
        else
            leave_out(self, common->items[i].key);
    }
    common->count = kept;
}

static void merge_document(rap_metadata_merge *self, merged_document *into, json_object *document,
                           void (*merge)(json_object *merged, json_object *other)) {
    if (!document) return;
    into->files++;
    if (into->merged)
        merge(into->merged, document);
    else
        into->merged = rap_document_parse(self->arena, rap_document_bytes(document));
}

void rap_metadata_merge_add(rap_metadata_merge *merge, const rap_file_metadata *file) {
    const rap_parquet_schema *schema = &file->file->schema;
    if (merge->files++) {
        intersect_pairs(merge, &file->pairs);
    } else {
        merge->first_schema = rap_field_copy(merge->arena, schema->root);
        copy_pairs(merge, &file->pairs);
    }
    RAP_ARENA(scratch);
    for (size_t i = 0; file->arrow && !merge->arrow_files && i < file->arrow->metadata.count; i++)
        rap_key_set_add(&merge->arrow_keys, file->arrow->metadata.items[i].key);
    merge->has_hive_calendar |=
        rap_key_value_find(&file->pairs, rap_bytes_of_text(RAP_HIVE_CALENDAR_KEY)) != NULL;
    merge->arrow_files += file->arrow != NULL;
    rap_arrow_merge_add(merge->arrow, schema->shape, file->arrow, file->categories);
    merge_document(merge, &merge->pandas, file->pandas, rap_pandas_merge);
    merge_document(merge, &merge->spark, parse_value(&file->pairs, RAP_SPARK_SCHEMA_KEY, &scratch),
                   rap_spark_schema_merge);
    rap_geo_merge_add(&merge->geo, parse_value(&file->pairs, RAP_GEO_KEY, &scratch), schema->root,
                      merge->arena);
}

/* ---- Finishing ---- */

uint64_t rap_metadata_merge_meaning(const rap_metadata_merge *merge, const char *column) {
    return rap_arrow_merge_meaning(merge->arrow, column);
}

rap_status rap_metadata_merge_check_folder(const rap_metadata_merge *merge, const char *column) {
    if (!rap_arrow_merge_is_ordered(merge->arrow, column)) return RAP_OK;
    return rap_categories_fail_order(
        column, "a folder's name cannot hold it",
        "leave the column out of --partition-by, or give it to --sort-by");
}

static void warn_of_left_out_keys(const rap_metadata_merge *self) {
    RAP_BUFFER(keys);
    for (size_t i = 0; i < self->left_out.count; i++) {
        rap_buffer_put_text(&keys, i ? ", " : "");
        rap_text_put_printable(&keys, self->left_out.items[i].key);
    }
    if (keys.size)
        RAP_LOG(RAP_LOG_WARNING, NULL,
                "metadata that differs between the source's files is left out",
                RAP_LOG_TEXT("keys", rap_buffer_text(&keys)));
}

static void add_document(rap_key_value_list *pairs, const char *key, json_object *document,
                         rap_arena *arena) {
    if (document)
        *RAP_PUSH(arena, pairs) =
            (rap_parquet_key_value){rap_bytes_of_text(key), rap_document_bytes(document)};
}

static rap_status add_documents(rap_metadata_merge *self, const rap_metadata_target *target,
                                rap_key_value_list *out) {
    const rap_field *fields = target->schema->root;
    json_object *spark = NULL, *geo;
    if (self->spark.merged)
        RAP_TRY(rap_spark_schema_fit(self->spark.merged, self->spark.files == self->files, fields,
                                     target->grouped, self->arena, &spark));
    RAP_TRY(rap_geo_merge_fit(&self->geo, target->read, fields, self->arena, &geo));
    rap_pandas_fit(self->pandas.merged, fields);
    if (self->pandas.files == self->files)
        add_document(out, RAP_PANDAS_KEY, self->pandas.merged, self->arena);
    else if (self->pandas.files)
        leave_out(self, rap_bytes_of_text(RAP_PANDAS_KEY));
    add_document(out, RAP_SPARK_SCHEMA_KEY, spark, self->arena);
    add_document(out, RAP_GEO_KEY, geo, self->arena);
    return RAP_OK;
}

/* Where a file has an Arrow schema, pyarrow takes all metadata from inside it. */
static rap_status add_arrow_schema(rap_metadata_merge *self, const rap_metadata_target *target,
                                   rap_key_value_list *out, const rap_categories **categories) {
    rap_embedded_field schema;
    RAP_TRY(rap_arrow_merge_fit(self->arrow, target->schema, target->grouped, self->arena, &schema,
                                categories));
    uint32_t number;
    for (size_t i = 0; i < out->count; i++)
        if (rap_key_set_find(&self->arrow_keys, out->items[i].key, &number))
            *RAP_PUSH(self->arena, &schema.metadata) = out->items[i];
    rap_bytes encoded = rap_embedded_schema_encode(&schema, self->arena);
    *RAP_PUSH(self->arena, out) =
        (rap_parquet_key_value){rap_bytes_of_text(RAP_ARROW_SCHEMA_KEY), encoded};
    return RAP_OK;
}

rap_status rap_metadata_merge_finish(rap_metadata_merge *merge, const rap_metadata_target *target,
                                     rap_key_value_list *out, const rap_categories **categories) {
    *out = (rap_key_value_list){0};
    if (!merge->files) return RAP_OK;
    bool is_unchanged = rap_field_equal(merge->first_schema, target->schema->root);
    for (size_t i = 0; i < merge->common.count; i++)
        if (is_unchanged || !rap_metadata_is_schema(merge->common.items[i].key))
            *RAP_PUSH(merge->arena, out) = merge->common.items[i];
    /* Decoded dates are proleptic, and Hive by default takes those of an unmarked file not to be.
     */
    if (merge->has_hive_calendar)
        *RAP_PUSH(merge->arena, out) = (rap_parquet_key_value){
            rap_bytes_of_text(RAP_HIVE_CALENDAR_KEY), rap_bytes_of_text("true")};
    RAP_TRY(add_documents(merge, target, out));
    warn_of_left_out_keys(merge);
    return merge->arrow_files ? add_arrow_schema(merge, target, out, categories) : RAP_OK;
}
