#include "builder/rewrite/shrink/shrink.h"

#include "builder/rewrite/shrink/check.h"
#include "builder/rewrite/shrink/names.h"
#include "builder/rewrite/shrink/reframe.h"
#include "builder/rewrite/shrink/reorder.h"
#include "builder/rewrite/shrink/splice.h"
#include "builder/source/open.h"
#include "lib/base/log.h"
#include "lib/base/pool.h"

#include <xxhash.h>

/* A thread waits while its file is synced or sent, so there are more threads than cores. */
enum { THREADS_PER_CORE = 4, AMPLE_SHARE = 64 << 20, LEAST_SHARE = 16 << 20 };

typedef struct {
    rap_rewrite_options options;
    const rap_listing *listing;
    rap_destination *destination;
    rap_rounder *rounder;
    size_t threads;
    uint64_t total_bytes;
    rap_manifest_file *written; /* For each file of the listing. */
    _Atomic uint64_t rows, bytes_before, bytes_after, content_hash, flattened_files;
} shrink_job;

/* One file. */
typedef struct {
    rap_shrink_plan plan;
    rap_content *contents; /* Of each chunk, unless the rows are sorted. */
    uint64_t hash;
} file_task;

bool rap_shrink_applies(const rap_rewrite_options *options, const rap_listing *listing) {
    return listing->kind == RAP_LISTING_FILES && rap_rewrite_keeps_rows_in_files(options);
}

static rap_status put_file(file_task *self, rap_shrink_output *output, rap_arena *arena) {
    const rap_shrink_plan *plan = &self->plan;
    if (plan->options->sort_by.count) return rap_shrink_reorder(plan, output, &self->hash);
    size_t count = plan->file->footer.row_group_count * plan->schema.leaf_count;
    self->contents = RAP_NEW(arena, rap_content, count);
    RAP_TRY(rap_shrink_keeps_frames(plan) ? rap_shrink_reframe(plan, output, self->contents)
                                          : rap_shrink_splice(plan, output, self->contents));
    for (size_t i = 0; i < count; i++)
        self->hash = XXH3_64bits_withSeed(&self->contents[i].hash, sizeof(uint64_t), self->hash);
    return RAP_OK;
}

static rap_status write_file(shrink_job *job, file_task *self, rap_manifest_file *file,
                             const rap_object *source, rap_arena *arena) {
    rap_shrink_output output = {.source = source};
    RAP_TRY(
        rap_destination_create(job->destination, file->path, source->permissions, &output.writer));
    rap_status status = put_file(self, &output, arena);
    if (!status) status = rap_shrink_output_commit(&output);
    rap_store_writer_free(output.writer);
    rap_buffer_free(&output.held);
    job->bytes_after += file->size = output.size;
    return status;
}

static rap_status check_file(const shrink_job *job, const file_task *self, const char *path,
                             rap_arena *arena) {
    const rap_context *context = job->options.context;
    rap_object object;
    RAP_TRY(rap_store_stat(context, rap_destination_url(job->destination, path, arena), arena,
                           &object));
    rap_source source = rap_store_source(context, &object, arena);
    rap_parquet_file written;
    RAP_TRY(rap_parquet_file_open(&source, (rap_parquet_schema_options){.as_stored = true}, arena,
                                  &written));
    return self->contents ? rap_shrink_check(&self->plan, &written, self->contents)
                          : rap_shrink_check_reordered(&self->plan, &written, self->hash);
}

static bool loses_layout(const rap_shrink_plan *plan) {
    if (plan->layout.kind == RAP_LAYOUT_PLAIN || plan->file->row_count == 0) return false;
    return plan->options->sort_by.count ||
           (plan->layout.directory && !rap_shrink_keeps_frames(plan));
}

static rap_status shrink_file(void *state, size_t index, size_t worker) {
    (void)worker;
    shrink_job *job = state;
    const rap_listed_file *listed = &job->listing->files.items[index];
    RAP_ARENA(arena);
    rap_opened_file source;
    RAP_TRY(rap_listing_open_file(job->listing, job->options.context, listed,
                                  (rap_parquet_schema_options){.as_stored = true}, &arena,
                                  &source));
    /* The last files, and large ones, would leave cores idle. */
    bool is_last = job->listing->files.count - index <= job->threads;
    file_task self = {
        .plan = {.options = &job->options,
                 .file = &source.parquet,
                 .memory = job->options.memory / job->threads,
                 .is_parallel = is_last || source.object->size > job->total_bytes / job->threads}};
    RAP_TRY(rap_shrink_plan_file(&self.plan, job->rounder, &arena));
    RAP_TRY(write_file(job, &self, &job->written[index], source.object, &arena));
    RAP_TRY(check_file(job, &self, listed->object.path, &arena));

    job->rows += source.parquet.row_count;
    job->content_hash += self.hash;
    job->flattened_files += loses_layout(&self.plan);
    uint64_t done = atomic_fetch_add(&job->bytes_before, source.object->size);
    rap_rewrite_progress(&job->options, "rewriting", done + source.object->size, job->total_bytes,
                         "bytes");
    return RAP_OK;
}

static rap_status claim_names(shrink_job *self, rap_arena *arena) {
    size_t count = self->listing->files.count;
    const char **paths = RAP_NEW(arena, const char *, count);
    self->written = RAP_NEW(arena, rap_manifest_file, count);
    for (size_t i = 0; i < count; i++) {
        paths[i] = self->written[i].path = self->listing->files.items[i].object.path;
        self->total_bytes += self->listing->files.items[i].object.size;
    }
    return rap_destination_claim(self->destination, (rap_names){paths, count});
}

static void record_sources(const shrink_job *self, rap_arena *arena) {
    for (uint32_t i = 0; i < self->listing->files.count; i++) {
        rap_manifest_batch batch = {.files = {&self->written[i], 1, 1}};
        *RAP_PUSH(arena, &batch.sources) = i;
        rap_destination_record(self->destination, batch);
    }
}

/* A sort needs its memory more than it needs spare threads. */
static size_t count_threads(const rap_rewrite_options *options, size_t files) {
    size_t cores = rap_pool_width(), threads = cores;
    if (!options->sort_by.count)
        threads = RAP_MAX(cores, RAP_MIN(cores * THREADS_PER_CORE, options->memory / AMPLE_SHARE));
    return RAP_MAX(RAP_MIN(RAP_MIN(threads, files), options->memory / LEAST_SHARE), 1);
}

rap_status rap_shrink_run(const rap_rewrite_options *options, const rap_listing *listing,
                          rap_destination *destination, rap_arena *arena,
                          rap_rewrite_report *report) {
    shrink_job self = {*options, listing, destination,
                       .threads = count_threads(options, listing->files.count)};
    if ((options->level || options->is_seekable) && !options->has_codec) {
        self.options.has_codec = true;
        self.options.codec = RAP_PARQUET_ZSTD;
    }
    RAP_TRY(rap_rounder_new(options->roundings, arena, &self.rounder));
    RAP_TRY(rap_shrink_check_names(options, listing));
    RAP_TRY(claim_names(&self, arena));
    RAP_TRY(rap_pool_run_on_threads(self.threads, listing->files.count, shrink_file, &self));

    record_sources(&self, arena);
    if (self.flattened_files)
        RAP_LOG(RAP_LOG_WARNING, NULL,
                "prepared files now have ordinary pages, so a lookup in them reads more",
                RAP_LOG_NUMBER("files", self.flattened_files));
    report->rows = self.rows;
    report->content_hash = self.content_hash;
    report->before = (rap_lake_stats){.files = listing->files.count, .bytes = self.bytes_before};
    report->after = (rap_lake_stats){.files = listing->files.count, .bytes = self.bytes_after};
    rap_rounder_report(self.rounder, arena, report);
    return RAP_OK;
}
