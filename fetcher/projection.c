#include "fetcher/projection.h"

#include "lib/index/key.h"
#include "lib/rows/cast.h"
#include "lib/rows/schema.h"

/* The key column that gives `field` its value, or SIZE_MAX. A float's key has lost the sign of
 * zero, and a struct is read for its other fields anyway. */
static size_t key_column_of(const rap_fetch_request *request, const rap_field *field) {
    if (field->kind == RAP_KIND_FLOAT) return SIZE_MAX;
    for (size_t i = 0; i < request->key_parts->child_count; i++)
        if (strcmp(request->key_parts->children[i].name, field->name) == 0) return i;
    return SIZE_MAX;
}

static uint64_t digest_of(const rap_field *schema, uint64_t seed) {
    RAP_BUFFER(packed);
    rap_schema_pack(&packed, schema);
    return XXH3_64bits_withSeed(packed.data, packed.size, seed);
}

const rap_field *rap_projection_body(const rap_fetch_request *request, rap_arena *arena,
                                     uint64_t *digest) {
    const rap_field *wanted = request->fields;
    rap_field *fields = RAP_NEW_RAW(arena, rap_field, wanted->child_count);
    size_t count = 0;
    for (size_t i = 0; i < wanted->child_count; i++) {
        if (key_column_of(request, &wanted->children[i]) == SIZE_MAX) {
            fields[count++] = wanted->children[i];
        }
    }
    const rap_field *body = rap_field_struct(arena, fields, count);
    *digest = digest_of(body, request->binary_as_text);
    return body;
}

static rap_status read_key_part(const rap_fetch_request *request, rap_bytes key, size_t part,
                                rap_arena *arena, rap_value *out) {
    rap_reader reader = rap_reader_of(key);
    for (size_t i = 0; i <= part; i++) {
        RAP_TRY(rap_key_read(&reader, &request->key_parts->children[i], arena, out));
    }
    return RAP_OK;
}

static rap_column empty_batch(const rap_field *fields, size_t length, rap_arena *arena) {
    return (rap_column){.field = fields,
                        .length = length,
                        .children = RAP_NEW(arena, rap_column, fields->child_count)};
}

rap_column rap_projection_widen(const rap_fetch_request *request, const rap_column *body,
                                rap_arena *arena) {
    rap_column batch = empty_batch(request->fields, body->length, arena);
    for (size_t i = 0, next = 0; i < request->fields->child_count; i++) {
        const rap_field *field = &request->fields->children[i];
        batch.children[i] = key_column_of(request, field) == SIZE_MAX
                                ? body->children[next++]
                                : rap_column_new(arena, field, body->length);
        batch.children[i].field = field;
    }
    return batch;
}

rap_status rap_projection_set_key(const rap_fetch_request *request, rap_bytes key,
                                  rap_slice_rows rows, rap_arena *arena, rap_column *batch) {
    for (size_t i = 0; i < request->fields->child_count; i++) {
        size_t part = key_column_of(request, &request->fields->children[i]);
        if (part == SIZE_MAX) continue;
        rap_value value = {0};
        RAP_TRY(read_key_part(request, key, part, arena, &value));
        rap_column_fill(&batch->children[i], rows.first, rows.count, value);
    }
    return RAP_OK;
}

static void separate_constants(rap_projection *projection, rap_arena *arena) {
    const rap_field *body = projection->body;
    const rap_field *constants = projection->constant_fields;
    size_t *places = RAP_NEW_RAW(arena, size_t, body->child_count);
    rap_field *stored = RAP_NEW_RAW(arena, rap_field, body->child_count);
    size_t stored_count = 0;
    for (size_t i = 0; i < body->child_count; i++) {
        const rap_field *constant =
            constants ? rap_field_match(constants, &body->children[i], 0) : NULL;
        places[i] = constant ? (size_t)(constant - constants->children) : SIZE_MAX;
        if (!constant) stored[stored_count++] = body->children[i];
    }
    projection->constants = places;
    projection->stored = rap_field_struct(arena, stored, stored_count);
}

static rap_status build(const rap_file_record *file, const rap_field *body, bool binary_as_text,
                        rap_arena *arena, rap_projection *out) {
    const rap_column *constants = file->file.constants;
    *out = (rap_projection){rap_arena_copy(arena, file->parquet_schema),
                            constants ? rap_field_copy(arena, constants->field) : NULL,
                            .body = rap_field_copy(arena, body)};
    separate_constants(out, arena);
    if (out->stored->child_count == 0) return RAP_OK;
    rap_parquet_schema_options options = {.binary_as_text = binary_as_text};
    RAP_TRY(rap_parquet_schema_decode(out->parquet_schema, options, arena, &out->schema));
    out->selection = rap_parquet_select(&out->schema, out->stored, arena);
    return RAP_OK;
}

rap_status rap_projection_find(rap_cache *cache, const rap_fetch_request *request,
                               const rap_field *body, uint64_t body_digest,
                               const rap_file_record *file, rap_arena *holder,
                               const rap_projection **out) {
    const rap_column *constants = file->file.constants;
    rap_cache_key key =
        XXH3_128bits_withSeed(file->parquet_schema.data, file->parquet_schema.size,
                              constants ? digest_of(constants->field, body_digest) : body_digest);
    if ((*out = rap_cache_get(cache, key, holder))) return RAP_OK;
    RAP_ARENA(memory);
    rap_projection *made = RAP_NEW(&memory, rap_projection, 1);
    RAP_TRY(build(file, body, request->binary_as_text, &memory, made));
    rap_cache_put_arena(cache, key, made, 0, &memory, holder);
    *out = made;
    return RAP_OK;
}

bool rap_projection_fits(const rap_projection *projection, const rap_file_record *file) {
    const rap_field *ours = projection->constant_fields;
    const rap_field *theirs = file->file.constants ? file->file.constants->field : NULL;
    bool same_constants = ours && theirs ? rap_field_equal(ours, theirs) : ours == theirs;
    return same_constants && rap_bytes_equal(projection->parquet_schema, file->parquet_schema);
}

static rap_status repeat_constant(const rap_column *constant, const rap_field *field, size_t length,
                                  rap_arena *arena, rap_column *out) {
    RAP_TRY(rap_column_cast(arena, constant, field, out));
    *out = rap_column_take(arena, out, RAP_NEW(arena, uint32_t, length), length);
    return RAP_OK;
}

rap_status rap_projection_apply(const rap_projection *projection, const rap_file_record *file,
                                const rap_parquet_leaf_data *leaves, size_t row_count,
                                rap_arena *arena, rap_column *out) {
    rap_column stored = {0};
    if (projection->stored->child_count) {
        RAP_TRY(rap_parquet_assemble(&projection->selection, leaves, row_count, arena, &stored));
        RAP_TRY(rap_column_cast(arena, &stored, projection->stored, &stored));
    }
    *out = empty_batch(projection->body, row_count, arena);
    for (size_t i = 0, next = 0; i < projection->body->child_count; i++) {
        size_t place = projection->constants[i];
        if (place == SIZE_MAX) {
            out->children[i] = stored.children[next++];
        } else {
            RAP_TRY(repeat_constant(&file->file.constants->children[place],
                                    &projection->body->children[i], row_count, arena,
                                    &out->children[i]));
        }
    }
    return RAP_OK;
}
