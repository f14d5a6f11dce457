/* Batches of range reads. Local ones are made by whichever thread asks for the next. */
#include "lib/store/local.h"

#include <pthread.h>

#define LOCAL_MERGE_GAP ((uint64_t)8 << 10)

struct rap_store_batch {
    const rap_context *context;
    const rap_store_read *reads;
    size_t count;

    pthread_mutex_t lock;
    size_t next_local; /* The local reads before it are taken. */
    rap_status failure;
};

static rap_status check_bounds(const rap_store_read *reads, size_t count) {
    for (const rap_store_read *read = reads; read < reads + count; read++) {
        uint64_t end = read->object->identity ? read->object->size : INT64_MAX;
        if (read->offset > end || read->size > end - read->offset)
            return rap_store_fail_past_end(read->object->url, read->offset, read->size);
    }
    return RAP_OK;
}

rap_store_batch *rap_store_batch_start(const rap_context *context, const rap_store_read *reads,
                                       size_t count) {
    rap_store_batch *batch = rap_allocate(sizeof *batch);
    *batch = (rap_store_batch){.context = context,
                               .reads = reads,
                               .count = count,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .failure = check_bounds(reads, count)};
    return batch;
}

static rap_status take_local(rap_store_batch *batch, size_t *index) {
    pthread_mutex_lock(&batch->lock);
    *index = batch->next_local;
    batch->next_local = RAP_MIN(*index + 1, batch->count);
    rap_status status = rap_status_copy(batch->failure);
    pthread_mutex_unlock(&batch->lock);
    return status;
}

static rap_status land_next(rap_store_batch *batch, size_t *index) {
    RAP_TRY(take_local(batch, index));
    RAP_TRY(rap_context_check(batch->context));
    if (*index < batch->count) return rap_local_read(&batch->reads[*index], 1);
    return RAP_OK;
}

rap_status rap_store_batch_next(rap_store_batch *batch, size_t *index) {
    rap_status status = land_next(batch, index);
    if (!status) return RAP_OK;
    pthread_mutex_lock(&batch->lock);
    batch->failure = rap_status_first(batch->failure, rap_status_copy(status));
    pthread_mutex_unlock(&batch->lock);
    return status;
}

void rap_store_batch_free(rap_store_batch *batch) {
    if (!batch) return;
    rap_status_free(batch->failure);
    pthread_mutex_destroy(&batch->lock);
    free(batch);
}

static rap_status read_local(const rap_context *context, const rap_store_read *reads,
                             size_t count) {
    RAP_TRY(check_bounds(reads, count));
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && reads[end].object == reads[first].object) end++;
        RAP_TRY(rap_context_check(context));
        RAP_TRY(rap_local_read(reads + first, end - first));
    }
    return RAP_OK;
}

rap_status rap_store_read_all(const rap_context *context, const rap_store_read *reads,
                              size_t count) {
    size_t local = 0;
    while (local < count && rap_url_is_local(reads[local].object->url)) local++;
    if (local == count) return read_local(context, reads, count);

    rap_store_batch *batch = rap_store_batch_start(context, reads, count);
    rap_status status = RAP_OK;
    for (size_t index = 0; !status && index < count;) status = rap_store_batch_next(batch, &index);
    rap_store_batch_free(batch);
    return status;
}

uint64_t rap_store_merge_gap(const char *url) {
    (void)url;
    return LOCAL_MERGE_GAP;
}

/* ---- As a rap_source ---- */

typedef struct {
    const rap_context *context;
    rap_object object;
} source_state;

static rap_status read_source(const rap_source *source, const rap_source_read *wanted,
                              size_t count) {
    const source_state *state = source->state;
    rap_store_read *reads = rap_allocate_zeroed(count, sizeof *reads);
    for (size_t i = 0; i < count; i++)
        reads[i] =
            (rap_store_read){&state->object, wanted[i].offset, wanted[i].size, wanted[i].into};
    rap_status status = rap_store_read_all(state->context, reads, count);
    free(reads);
    return status;
}

rap_source rap_store_source(const rap_context *context, const rap_object *object,
                            rap_arena *arena) {
    source_state *state = RAP_NEW(arena, source_state, 1);
    state->context = context;
    state->object.url = rap_arena_text(arena, rap_bytes_of_text(object->url));
    state->object.size = object->size;
    if (object->identity)
        state->object.identity = rap_arena_text(arena, rap_bytes_of_text(object->identity));
    return (rap_source){.name = rap_url_display(arena, state->object.url),
                        .size = object->size,
                        .merge_gap = rap_store_merge_gap(object->url),
                        .read = read_source,
                        .state = state};
}
