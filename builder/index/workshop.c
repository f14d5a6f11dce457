#include "builder/index/workshop.h"

#include "lib/base/pool.h"

#define MEMORY_PER_THREAD ((uint64_t)24 << 20)

/* Threads that read a remote store mostly wait. */
#define REMOTE_THREADS 32

rap_workshop rap_workshop_of(const rap_context *context, const rap_listing *listing,
                             bool binary_as_text, uint64_t memory, rap_build_progress progress) {
    size_t wanted = rap_pool_width();
    if (!rap_url_is_local(listing->root)) wanted = RAP_MAX(wanted, REMOTE_THREADS);
    size_t threads = RAP_MAX(RAP_MIN(wanted, memory / MEMORY_PER_THREAD), 1);
    threads = RAP_MIN(threads, RAP_MAX(listing->files.count, rap_pool_width()));
    return (rap_workshop){
        .context = context,
        .listing = listing,
        .schema_options = {.binary_as_text = binary_as_text},
        .progress = progress,
        .threads = threads,
        .segment_size = RAP_MIN(memory / 8 / threads, RAP_BUILD_MAX_SEGMENT_SIZE),
        .sort_memory = memory / 8 * 3,
        .footer_memory = rap_url_is_local(listing->root) ? 0 : memory / 8,
    };
}

void rap_workshop_report(const rap_workshop *workshop, const char *stage, uint64_t done,
                         uint64_t total, const char *unit) {
    if (workshop->progress.update)
        workshop->progress.update(workshop->progress.state, stage, done, total, unit);
}

rap_status rap_workshop_note_change(const rap_workshop *workshop, const rap_listed_file *file,
                                    rap_status status) {
    if (rap_status_code(status) != RAP_FAILED_PRECONDITION || !file->object.identity) return status;
    rap_status changed = rap_store_check(workshop->context, &file->object);
    if (rap_status_code(changed) != RAP_FAILED_PRECONDITION)
        return rap_status_first(status, changed);
    rap_status_free(changed);
    rap_status_free(status);
    RAP_ARENA(arena);
    return rap_status_with_hint(rap_fail(RAP_ABORTED, "%s changed while it was being indexed",
                                         rap_url_display(&arena, file->object.url)),
                                "index again once its writer has finished");
}
