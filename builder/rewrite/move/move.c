#include "builder/rewrite/move/move.h"

#include "builder/rewrite/move/check.h"
#include "builder/rewrite/move/input_schema.h"
#include "builder/rewrite/move/sample.h"
#include "builder/rewrite/options/columns.h"
#include "lib/base/pool.h"

#include <malloc.h>

/* With less than this for each, fewer workers do better. */
#define LEAST_WORKER_MEMORY ((size_t)32 << 20)

/* How --memory is shared out. The passes take turns at it. */
typedef struct {
    rap_input_scan reading;
    size_t sorting;
    size_t worker_memory;
    size_t row_group_size;
} budget;

/* A row group is held as values, as pages, and as the bytes of the file. */
static budget share_memory(const rap_rewrite_options *options) {
    size_t memory = options->memory;
    size_t workers = RAP_MIN(rap_pool_width(), RAP_MAX(memory / LEAST_WORKER_MEMORY, 1));
    size_t worker_memory = memory / 8 * 7 / workers;
    return (budget){.reading = {.workers = workers, .memory = memory / 4},
                    .sorting = memory / 8 * 5,
                    .worker_memory = worker_memory,
                    .row_group_size = RAP_MIN(options->row_group_size, worker_memory / 5)};
}

typedef struct {
    const rap_rewrite_plan *plan;
    rap_row_sorter *sorter;
    rap_key_sample *sample;
    rap_digest digest;
    uint64_t row_count; /* Deleted rows included. */
} reader;

static void leave_out_unwanted(rap_input_batch *batch, rap_sort_row *rows) {
    uint32_t *kept = RAP_NEW_RAW(batch->arena, uint32_t, batch->rows.length), count = 0;
    for (uint32_t i = 0; i < batch->rows.length; i++) {
        if (rap_place_of(rows[i].key).folder == RAP_NO_FOLDER) continue;
        rows[count] = rows[i];
        kept[count++] = i;
    }
    if (count < batch->rows.length)
        batch->rows = rap_column_take(batch->arena, &batch->rows, kept, count);
}

static rap_status prepare_rows(reader *self, rap_input_batch batch, rap_sort_row *rows,
                               size_t *count) {
    const rap_rewrite_plan *plan = self->plan;
    RAP_TRY(rap_key_sample_add(self->sample, &batch));
    RAP_TRY(rap_rounder_apply(plan->rounder, batch.arena, &batch.rows));
    RAP_TRY(rap_row_order_put_keys(&plan->order, &batch, rows));
    leave_out_unwanted(&batch, rows);
    *count = batch.rows.length;
    if (!*count) return RAP_OK;
    rap_column content, stored;
    RAP_TRY(rap_blobs_pack(plan->blobs, &batch.rows, batch.arena, &content, &stored));
    RAP_TRY(rap_digest_add(&self->digest, &content, plan->options->shredded.count, batch.arena));
    return rap_rewrite_plan_pack(plan, &stored, batch.arena, rows);
}

static rap_status read_batch(void *state, const rap_input_batch *batch) {
    reader *self = state;
    const char *url = self->plan->order.input->listing->files.items[batch->file].object.url;
    rap_sort_row *rows = RAP_NEW_RAW(batch->arena, rap_sort_row, batch->rows.length);
    size_t count = 0;
    rap_status status = prepare_rows(self, *batch, rows, &count);
    if (status) return rap_status_prefix(status, "%s", rap_url_display(batch->arena, url));
    rap_rewrite_progress(self->plan->options, "sorting", self->digest.rows, self->row_count,
                         "rows");
    return rap_row_sorter_add(self->sorter, batch->worker, rows, count);
}

static rap_status sort_and_write(reader *self, budget shares, const rap_output_folder *folder,
                                 rap_arena *arena, rap_listing *written) {
    const rap_rewrite_plan *plan = self->plan;
    RAP_ARENA(sort_arena);
    self->sorter = rap_row_sorter_new(
        (rap_row_sorter_options){
            .context = plan->options->context,
            .workers = shares.reading.workers,
            .memory = shares.sorting,
            .place_size = RAP_PLACE_SIZE,
            /* A little less, so that a range is seldom a row group and a bit. */
            .range_size = shares.row_group_size / 8 * 7,
            .keeps_groups_whole = plan->options->cogroup},
        &sort_arena);
    shares.reading.wanted = plan->read;
    shares.reading.visit = read_batch;
    shares.reading.state = self;
    RAP_TRY(rap_rewrite_input_read(plan->order.input, &shares.reading));
    RAP_TRY(rap_row_sorter_finish(self->sorter));
    malloc_trim(0);

    rap_output_job job = {.plan = plan,
                          .sorter = self->sorter,
                          .folder = folder,
                          .row_count = self->digest.rows,
                          .key_hashes = rap_key_sample_hashes(self->sample, arena),
                          .workers = shares.reading.workers,
                          .row_group_size = shares.row_group_size,
                          .worker_memory = shares.worker_memory};
    return rap_output_write(&job, arena, written);
}

/* Files for a table are checked as its readers will see them. */
static void read_as_table(rap_listing *written, const rap_listing *table) {
    written->kind = RAP_LISTING_TABLE;
    written->schema = table->schema;
    written->name_mapping = table->name_mapping;
    written->mapping_overrides_ids = table->mapping_overrides_ids;
}

rap_status rap_move_rows(const rap_rewrite_options *options, const rap_rewrite_input *input,
                         rap_metadata_merge *metadata, const rap_output_folder *folder,
                         rap_arena *arena, rap_rewrite_report *report) {
    rap_rewrite_plan plan;
    RAP_TRY(rap_rewrite_plan_bind(options, input, metadata, arena, &plan));
    budget shares = share_memory(options);
    rap_row_order *order = &plan.order;
    if (order->clustered_count)
        RAP_TRY(rap_curve_new(options->curve, order->clustered, order->clustered_count, input,
                              shares.reading, arena, &order->curve));

    size_t sampled_parts = input->stream ? 0 : order->key_count;
    reader self = {.plan = &plan,
                   .sample = rap_key_sample_new(order->columns, sampled_parts, arena),
                   .row_count = input->first_rows[input->listing->files.count]};
    rap_listing written;
    RAP_TRY(sort_and_write(&self, shares, folder, arena, &written));
    malloc_trim(0);
    if (input->table_form) read_as_table(&written, input->listing);
    if (written.files.count)
        RAP_TRY(rap_move_check(&plan, &written, &self.digest, shares.reading, &report->after));
    report->rows = self.digest.rows;
    report->content_hash = self.digest.hash;
    rap_rounder_report(plan.rounder, arena, report);
    return rap_key_sample_measure(self.sample, input, &report->before, NULL);
}

/* ---- From a source to a destination ---- */

static bool wants_rows(const void *destination, size_t file, const char *folder) {
    return rap_destination_wants_rows(destination, file, folder);
}

static rap_status claim(void *destination, rap_names claims) {
    return rap_destination_claim(destination, claims);
}

static rap_status create(void *destination, const char *path, uint32_t permissions,
                         rap_store_writer **out) {
    return rap_destination_create(destination, path, permissions, out);
}

static void record(void *destination, rap_manifest_batch batch) {
    rap_destination_record(destination, batch);
}

static rap_status note_forms(void *destination, const uint64_t *forms) {
    return rap_destination_note_forms(destination, forms);
}

static rap_status set_schema(rap_destination *destination, const rap_rewrite_input *input,
                             const rap_input_options *opening, rap_arena *arena) {
    const rap_field *kept;
    RAP_TRY(rap_rewrite_drop(input->schema, opening->drops, arena, &kept));
    rap_meanings meanings = {0};
    for (size_t i = 0; i < kept->child_count; i++) {
        uint64_t meaning = rap_metadata_merge_meaning(opening->metadata, kept->children[i].name);
        if (meaning) *RAP_PUSH(arena, &meanings) = meaning;
    }
    return rap_destination_set_schema(destination, input->schema, input->stored, meanings);
}

rap_status rap_move_run(const rap_rewrite_options *options, const rap_listing *source,
                        rap_destination *destination, rap_arena *arena,
                        rap_rewrite_report *report) {
    rap_rewrite_input input;
    rap_input_options opening = {.drops = options->drops,
                                 .metadata = rap_metadata_merge_new(arena),
                                 .preferred = rap_destination_earlier_columns(destination),
                                 .is_witness = rap_destination_witnesses(destination),
                                 .note_forms = note_forms,
                                 .state = destination};
    RAP_TRY(rap_rewrite_input_open(options->context, source, opening, arena, &input));
    RAP_TRY(rap_input_type_folders(&input, options, rap_destination_source(destination),
                                   rap_destination_kept_file(destination), arena));
    RAP_TRY(set_schema(destination, &input, &opening, arena));
    input.wants_rows = wants_rows;
    input.wants_state = destination;
    input.table_folders = rap_destination_table_folders(destination);
    rap_output_folder folder = {.url = rap_destination_url(destination, "", arena),
                                .name_prefix = rap_destination_name_prefix(destination),
                                .needs_a_file = !rap_destination_keeps_files(destination),
                                .claim = claim,
                                .create = create,
                                .record = record,
                                .state = destination};
    return rap_move_rows(options, &input, opening.metadata, &folder, arena, report);
}
