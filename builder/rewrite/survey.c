#include "builder/rewrite/survey.h"

#include "builder/shrink/metadata.h"
#include "lib/base/pool.h"
#include "lib/rows/schema.h"

/* Footers of a remote store are waited for, not worked on. */
#define REMOTE_THREADS 32

/* The files whose footers are in memory at once. */
#define WINDOW 256

/* Each piece parses the footer again, so it should be worth that. */
#define LEAST_PIECE_BYTES (16 << 20)
#define MOST_PIECES_PER_CORE 8

/* What is kept of one footer until the files before it are done. */
typedef struct {
    rap_arena arena;
    const rap_field *schema, *stored;
    uint64_t rows, bytes;
    RAP_VECTOR(rap_survey_piece) pieces;
    RAP_VECTOR(rap_parquet_key_value) key_values;
    rap_spatial_types spatial_types;
} file_facts;

/* A file that changed the union. */
typedef struct {
    const rap_field *schema;
    size_t file;
} sighting;

typedef struct {
    rap_source_survey *out;
    rap_arena *arena;
    uint64_t *first_rows;
    size_t first_file;
    file_facts window[WINDOW];
    RAP_VECTOR(sighting) sightings;
} surveyor;

static void cut_pieces(const rap_parquet_footer *footer, size_t file, file_facts *out) {
    double total = 0, size = 0;
    for (size_t i = 0; i < footer->row_group_count; i++)
        total += (double)footer->row_groups[i].total_byte_size;
    double wanted =
        RAP_MAX(total / (double)(MOST_PIECES_PER_CORE * rap_pool_width()), LEAST_PIECE_BYTES);
    for (size_t first = 0, end = 1; end <= footer->row_group_count; end++) {
        size += (double)footer->row_groups[end - 1].total_byte_size;
        if (size < wanted && end < footer->row_group_count) continue;
        *RAP_PUSH(&out->arena, &out->pieces) = (rap_survey_piece){file, first, end - first};
        first = end;
        size = 0;
    }
}

static rap_parquet_key_value copy_pair(rap_arena *arena, rap_parquet_key_value pair) {
    return (rap_parquet_key_value){rap_arena_copy(arena, pair.key),
                                   pair.value.data ? rap_arena_copy(arena, pair.value)
                                                   : pair.value};
}

static rap_spatial_type copy_spatial(rap_arena *arena, const char *leaf, rap_bytes logical_type) {
    return (rap_spatial_type){rap_arena_text(arena, rap_bytes_of_text(leaf)),
                              rap_arena_copy(arena, logical_type)};
}

static void find_spatial_types(const rap_parquet_schema *schema, file_facts *out) {
    for (size_t i = 0; i < schema->leaf_count; i++) {
        const rap_parquet_leaf *leaf = &schema->leaves[i];
        if (leaf->field->annotation < RAP_ANNOTATION_GEOMETRY) continue;
        *RAP_PUSH(&out->arena, &out->spatial_types) =
            copy_spatial(&out->arena, leaf->name, schema->elements[leaf->element].logical_type);
    }
}

static rap_status read_footer(void *state, size_t index, size_t worker) {
    (void)worker;
    surveyor *self = state;
    const rap_listing *listing = self->out->listing;
    size_t number = self->first_file + index;
    RAP_ARENA(scratch);
    rap_opened_file file;
    RAP_TRY(rap_listing_open_file(listing, self->out->context, &listing->files.items[number],
                                  (rap_parquet_schema_options){0}, &scratch, &file));
    file_facts *facts = &self->window[index];
    facts->schema = rap_field_copy(&facts->arena, file.schema);
    facts->stored = rap_field_struct(&facts->arena, facts->schema->children,
                                     file.parquet.schema.root->child_count);
    facts->rows = file.parquet.row_count;
    facts->bytes = file.object->size;
    const rap_parquet_footer *footer = &file.parquet.footer;
    cut_pieces(footer, number, facts);
    find_spatial_types(&file.parquet.schema, facts);
    for (size_t i = 0; i < footer->key_value_count; i++)
        *RAP_PUSH(&facts->arena, &facts->key_values) =
            copy_pair(&facts->arena, footer->key_values[i]);
    return RAP_OK;
}

static const char *url_of(const surveyor *self, size_t file) {
    return rap_url_display(self->arena, self->out->listing->files.items[file].object.url);
}

static rap_status explain_clash(const surveyor *self, rap_status status, sighting last) {
    for (size_t i = 0; i < self->sightings.count; i++) {
        const rap_field *joined;
        rap_status clash =
            rap_schema_union(self->arena, self->sightings.items[i].schema, last.schema, &joined);
        if (!clash) continue;
        status =
            rap_status_prefix(rap_status_first(clash, status), "%s and %s disagree",
                              url_of(self, self->sightings.items[i].file), url_of(self, last.file));
        return rap_status_with_hint(status, "leave one out with --exclude '%s'",
                                    self->out->listing->files.items[last.file].object.path);
    }
    return rap_status_prefix(status, "%s", url_of(self, last.file));
}

static rap_status join_schema(surveyor *self, const file_facts *facts, size_t file) {
    rap_source_survey *out = self->out;
    const rap_field *joined;
    rap_status status = rap_schema_union(self->arena, out->schema, facts->schema, &joined);
    if (status) return explain_clash(self, status, (sighting){facts->schema, file});
    if (joined != out->schema)
        *RAP_PUSH(self->arena, &self->sightings) =
            (sighting){rap_field_copy(self->arena, facts->schema), file};
    out->schema = joined;
    return rap_schema_union(self->arena, out->stored, facts->stored, &out->stored);
}

/* Narrows `pair` to what this file has too. Returns false if that is nothing. */
static bool join_pair(surveyor *self, const file_facts *facts, rap_parquet_key_value *pair) {
    for (size_t i = 0; i < facts->key_values.count; i++) {
        rap_parquet_key_value own = facts->key_values.items[i];
        if (!rap_bytes_equal(own.key, pair->key)) continue;
        if (rap_bytes_equal(own.value, pair->value)) return true;
        RAP_ARENA(scratch);
        rap_bytes common = rap_metadata_in_common(own.key, pair->value, own.value, &scratch);
        if (common.data && !rap_bytes_equal(common, pair->value))
            pair->value = rap_arena_copy(self->arena, common);
        return common.data != NULL;
    }
    return false;
}

static void join_metadata(surveyor *self, const file_facts *facts, bool is_first) {
    rap_source_survey *out = self->out;
    if (is_first) {
        out->first_schema = rap_field_copy(self->arena, facts->stored);
        for (size_t i = 0; i < facts->key_values.count; i++)
            *RAP_PUSH(self->arena, &out->key_values) =
                copy_pair(self->arena, facts->key_values.items[i]);
        return;
    }
    size_t kept = 0;
    for (size_t i = 0; i < out->key_values.count; i++) {
        rap_parquet_key_value pair = out->key_values.items[i];
        if (join_pair(self, facts, &pair))
            out->key_values.items[kept++] = pair;
        else
            *RAP_PUSH(self->arena, &out->disputed_keys) = pair.key;
    }
    out->key_values.count = kept;
}

rap_bytes rap_source_survey_spatial_type(const rap_source_survey *survey, const char *leaf) {
    for (size_t i = 0; i < survey->spatial_types.count; i++)
        if (strcmp(survey->spatial_types.items[i].leaf, leaf) == 0)
            return survey->spatial_types.items[i].logical_type;
    return (rap_bytes){0};
}

static rap_status join_spatial_types(surveyor *self, const file_facts *facts, size_t file) {
    for (size_t i = 0; i < facts->spatial_types.count; i++) {
        rap_spatial_type type = facts->spatial_types.items[i];
        rap_bytes known = rap_source_survey_spatial_type(self->out, type.leaf);
        if (!known.data)
            *RAP_PUSH(self->arena, &self->out->spatial_types) =
                copy_spatial(self->arena, type.leaf, type.logical_type);
        else if (!rap_bytes_equal(known, type.logical_type))
            return rap_fail(RAP_FAILED_PRECONDITION,
                            "%s: column `%s` has another coordinate system in an earlier file",
                            url_of(self, file), type.leaf);
    }
    return RAP_OK;
}

static rap_status join_file(surveyor *self, const file_facts *facts, size_t file) {
    rap_source_survey *out = self->out;
    self->first_rows[file + 1] = self->first_rows[file] + facts->rows;
    out->bytes += facts->bytes;
    out->permissions &= out->listing->files.items[file].object.permissions;
    for (size_t i = 0; i < facts->pieces.count; i++)
        *RAP_PUSH(self->arena, &out->pieces) = facts->pieces.items[i];
    RAP_TRY(join_spatial_types(self, facts, file));
    if (out->listing->schema) return RAP_OK;
    join_metadata(self, facts, file == 0);
    return join_schema(self, facts, file);
}

static rap_status survey_window(surveyor *self, size_t count) {
    rap_status status = rap_url_is_local(self->out->listing->root)
                            ? rap_pool_run(count, read_footer, self)
                            : rap_pool_run_on_threads(REMOTE_THREADS, count, read_footer, self);
    for (size_t i = 0; i < count; i++) {
        if (!status) status = join_file(self, &self->window[i], self->first_file + i);
        rap_arena_free(&self->window[i].arena);
        self->window[i] = (file_facts){0};
    }
    return status;
}

rap_status rap_source_survey_open(const rap_context *context, const rap_listing *listing,
                                  rap_arena *arena, rap_source_survey *out) {
    size_t count = listing->files.count;
    surveyor *self = RAP_NEW(arena, surveyor, 1);
    self->out = out;
    self->arena = arena;
    self->first_rows = RAP_NEW(arena, uint64_t, count + 1);
    *out = (rap_source_survey){.context = context,
                               .listing = listing,
                               .schema = listing->schema,
                               .stored = listing->schema,
                               .first_rows = self->first_rows,
                               .permissions = count ? 0666 : 0};
    for (; self->first_file < count; self->first_file += WINDOW)
        RAP_TRY(survey_window(self, RAP_MIN(count - self->first_file, WINDOW)));
    return RAP_OK;
}
