#include "builder/rewrite/move/input.h"

#include "builder/rewrite/move/input_schema.h"
#include "builder/rewrite/options/columns.h"
#include "builder/source/common_schema.h"
#include "lib/base/key_set.h"
#include "lib/base/pool.h"
#include "lib/rows/match.h"
#include "lib/rows/schema.h"

#include <pthread.h>
#include <xxhash.h>

/* Footers of a remote store are waited for, not worked on. */
#define REMOTE_THREADS 32

/* Each split parses the footer again, so it should be worth that. */
#define LEAST_SPLIT_BYTES (16 << 20)
#define MOST_SPLITS_PER_CORE 8

/* Threads read footers at once, and take turns to add them in the listing's order. */
typedef struct {
    rap_rewrite_input *out;
    rap_input_options options;
    rap_arena *arena;
    uint64_t *first_rows;
    uint64_t *forms;
    rap_range_index *indexes;
    rap_file_list files;
    rap_key_set seen_schemas;
    RAP_VECTOR(rap_bytes) schemas;        /* By their numbers in `seen_schemas`. */
    RAP_VECTOR(const rap_field *) stored; /* Likewise, without the folders' columns. */

    pthread_mutex_t mutex;
    pthread_cond_t turn_ended;
    size_t turn;
} input_builder;

/* ---- One file ---- */

static void plan_splits(input_builder *self, const rap_parquet_footer *footer, size_t file) {
    double total = 0, size = 0;
    for (size_t i = 0; i < footer->row_group_count; i++)
        total += (double)footer->row_groups[i].total_byte_size;
    double wanted =
        RAP_MAX(total / (double)(MOST_SPLITS_PER_CORE * rap_pool_width()), LEAST_SPLIT_BYTES);
    for (size_t first = 0, end = 1; end <= footer->row_group_count; end++) {
        size += (double)footer->row_groups[end - 1].total_byte_size;
        if (size < wanted && end < footer->row_group_count) continue;
        *RAP_PUSH(self->arena, &self->out->splits) = (rap_input_split){file, first, end - first};
        first = end;
        size = 0;
    }
}

static void note_schema(input_builder *self, const rap_opened_file *opened, size_t number) {
    const rap_listed_file *listed = &self->out->listing->files.items[number];
    const rap_field *stored = opened->parquet.schema.root;
    RAP_BUFFER(packed);
    rap_schema_pack(&packed, opened->schema);
    size_t size = packed.size;
    rap_buffer_put_varint(&packed, stored->child_count);
    self->forms[number] = XXH3_64bits_withSeed(packed.data, packed.size, self->forms[number]) | 1;
    uint32_t seen = rap_key_set_add(&self->seen_schemas, rap_buffer_bytes(&packed));
    if (seen == self->schemas.count) {
        *RAP_PUSH(self->arena, &self->schemas) =
            rap_arena_copy(self->arena, rap_bytes_of(packed.data, size));
        *RAP_PUSH(self->arena, &self->stored) = rap_field_copy(self->arena, stored);
    }
    rap_file *file = RAP_NEW(self->arena, rap_file, 1);
    *file = (rap_file){
        .path = listed->object.path,
        .schema = self->schemas.items[seen],
        .constants = rap_listing_unshadowed_constants(self->arena, stored, listed->constants)};
    *RAP_PUSH(self->arena, &self->files) = file;
}

rap_bytes rap_rewrite_input_spatial_type(const rap_rewrite_input *input, const char *leaf) {
    for (size_t i = 0; i < input->spatial_types.count; i++)
        if (strcmp(input->spatial_types.items[i].leaf, leaf) == 0)
            return input->spatial_types.items[i].logical_type;
    return (rap_bytes){0};
}

static rap_status add_spatial_types(input_builder *self, const rap_parquet_file *file) {
    for (size_t i = 0; i < file->schema.leaf_count; i++) {
        const rap_parquet_leaf *leaf = &file->schema.leaves[i];
        if (leaf->field->annotation < RAP_ANNOTATION_GEOMETRY) continue;
        rap_bytes type = file->schema.elements[leaf->element].logical_type;
        rap_bytes known = rap_rewrite_input_spatial_type(self->out, leaf->name);
        if (!known.data)
            *RAP_PUSH(self->arena, &self->out->spatial_types) =
                (rap_spatial_type){rap_arena_text(self->arena, rap_bytes_of_text(leaf->name)),
                                   rap_arena_copy(self->arena, type)};
        else if (!rap_bytes_equal(known, type))
            return rap_fail(RAP_FAILED_PRECONDITION,
                            "%s: column `%s` has another coordinate system in an earlier file",
                            file->source->name, leaf->name);
    }
    return RAP_OK;
}

static rap_status add_file(input_builder *self, const rap_opened_file *file,
                           const rap_file_metadata *metadata, size_t number) {
    rap_rewrite_input *out = self->out;
    const rap_listed_file *listed = &out->listing->files.items[number];
    self->first_rows[number + 1] = self->first_rows[number];
    if (self->options.is_witness && self->options.is_witness[number]) {
        out->witness_count++;
    } else {
        self->first_rows[number + 1] += file->parquet.row_count;
        out->bytes += file->object->size;
        plan_splits(self, &file->parquet.footer, number);
    }
    out->permissions &= listed->object.permissions;
    if (metadata->file) rap_metadata_merge_add(self->options.metadata, metadata);
    self->indexes[number] = metadata->index;
    if (metadata->index.column)
        self->indexes[number].column =
            rap_arena_text(self->arena, rap_bytes_of_text(metadata->index.column));
    if (!out->listing->schema) note_schema(self, file, number);
    return add_spatial_types(self, &file->parquet);
}

static rap_status read_footer(void *state, size_t number, size_t worker) {
    (void)worker;
    input_builder *self = state;
    const rap_listing *listing = self->out->listing;
    RAP_ARENA(scratch);
    rap_opened_file file;
    rap_file_metadata metadata = {0};
    rap_status status =
        rap_listing_open_file(listing, self->out->context, &listing->files.items[number],
                              (rap_parquet_schema_options){0}, &scratch, &file);
    if (!status && self->options.metadata && !listing->schema)
        status = rap_file_metadata_read(&file.parquet, &scratch, &metadata);
    if (!status && metadata.file) self->forms[number] = rap_file_metadata_digest(&metadata);

    pthread_mutex_lock(&self->mutex);
    while (self->turn != number) pthread_cond_wait(&self->turn_ended, &self->mutex);
    if (!status) status = add_file(self, &file, &metadata, number);
    rap_arena_free(&scratch); /* Its JSON shares reference counts with the merged metadata. */
    self->turn++;
    pthread_cond_broadcast(&self->turn_ended);
    pthread_mutex_unlock(&self->mutex);
    return status;
}

/* ---- The schema ---- */

/* The columns of the schema that some file has for its own. */
static const rap_field *stored_columns(const input_builder *self) {
    const rap_field *schema = self->out->schema;
    bool *is_stored = RAP_NEW(self->arena, bool, schema->child_count);
    RAP_MATCHER(columns, schema);
    for (size_t i = 0; i < self->stored.count; i++)
        for (size_t j = 0; j < self->stored.items[i]->child_count; j++)
            is_stored[rap_matcher_find(&columns, &self->stored.items[i]->children[j]) -
                      schema->children] = true;
    RAP_VECTOR(rap_field) fields = {0};
    for (size_t i = 0; i < schema->child_count; i++)
        if (is_stored[i]) *RAP_PUSH(self->arena, &fields) = schema->children[i];
    return rap_field_struct(self->arena, fields.items, fields.count);
}

static rap_status join_schemas(input_builder *self) {
    rap_names drops = self->options.drops;
    rap_rewrite_input *out = self->out;
    const rap_common_schema_input input = {.context = out->context,
                                           .root = out->listing->root,
                                           .excludes = out->listing->excludes,
                                           .files = &self->files,
                                           .history.preferred = self->options.preferred};
    bool is_disputed = false;
    RAP_TRY(rap_common_schema_sketch(&input, self->arena, &out->schema, &is_disputed));
    if (is_disputed) {
        const rap_field *kept = NULL;
        RAP_TRY(rap_rewrite_drop(out->schema, drops, self->arena, &kept));
        RAP_TRY(rap_common_schema_settle(&input, drops.count ? kept : NULL, NULL, self->arena,
                                         &out->schema));
    }
    out->stored = stored_columns(self);
    if (!self->options.metadata) return RAP_OK;
    rap_input_check_field_ids(out, self->stored.items, self->stored.count, self->arena);
    return rap_input_add_range_index(out, self->indexes, self->arena);
}

static rap_status check_known(const rap_field *schema, rap_names drops, rap_arena *arena) {
    if (drops.count) RAP_TRY(rap_rewrite_drop(schema, drops, arena, &schema));
    return rap_status_with_hint(rap_schema_check_known(schema), "leave it out with --drop");
}

rap_status rap_rewrite_input_open(const rap_context *context, const rap_listing *listing,
                                  rap_input_options options, rap_arena *arena,
                                  rap_rewrite_input *out) {
    size_t count = listing->files.count;
    input_builder self = {.out = out,
                          .options = options,
                          .arena = arena,
                          .first_rows = RAP_NEW(arena, uint64_t, count + 1),
                          .forms = RAP_NEW(arena, uint64_t, count),
                          .indexes = RAP_NEW(arena, rap_range_index, count),
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .turn_ended = PTHREAD_COND_INITIALIZER};
    *out = (rap_rewrite_input){.context = context,
                               .listing = listing,
                               .schema = listing->schema,
                               .stored = listing->schema,
                               .first_rows = self.first_rows,
                               .indexes = self.indexes,
                               .permissions = count ? 0666 : 0};
    size_t threads = rap_url_is_local(listing->root) ? rap_pool_width() : REMOTE_THREADS;
    rap_status status = rap_pool_run_on_threads(threads, count, read_footer, &self);
    rap_key_set_free(&self.seen_schemas);
    RAP_TRY(status);
    if (listing->schema) return check_known(listing->schema, options.drops, arena);
    if (options.note_forms) RAP_TRY(options.note_forms(options.state, self.forms));
    return self.files.count ? join_schemas(&self) : RAP_OK;
}
