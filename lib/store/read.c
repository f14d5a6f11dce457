/* Batches of range reads. Local ones are made by whichever thread asks for the next. */
#include "lib/store/confine.h"
#include "lib/store/http/pace.h"
#include "lib/store/local.h"
#include "lib/store/remote.h"

#include <pthread.h>

#define LOCAL_MERGE_GAP ((uint64_t)8 << 10)

struct rap_store_batch {
    const rap_context *context;
    const rap_store_read *reads;
    size_t count;

    /* A thread holds it while it waits for a remote read, when the others have nothing to do. */
    pthread_mutex_t lock;
    size_t next_local; /* The local reads before it are taken. */
    rap_status failure;

    rap_arena arena;
    RAP_VECTOR(rap_request) requests;
    RAP_VECTOR(size_t) read_of_request;
    rap_exchange *exchange;
};

static bool needs_request(const rap_store_read *read) {
    return read->size && !rap_url_is_local(read->object->url);
}

static rap_status check_reads(const rap_store_read *reads, size_t count) {
    for (const rap_store_read *read = reads; read < reads + count; read++) {
        if (needs_request(read)) RAP_TRY(rap_confine_check_url(read->object->url));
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
                               .failure = check_reads(reads, count)};
    for (size_t i = 0; i < count && !batch->failure; i++) {
        if (!needs_request(&reads[i])) continue;
        *RAP_PUSH(NULL, &batch->requests) = rap_remote_read_request(&batch->arena, &reads[i]);
        *RAP_PUSH(&batch->arena, &batch->read_of_request) = i;
    }
    if (batch->requests.count)
        batch->exchange = rap_exchange_start(context, batch->requests.items, batch->requests.count);
    return batch;
}

static rap_status await_remote(rap_store_batch *batch, size_t *index) {
    rap_outcome outcome;
    RAP_TRY(rap_exchange_next(batch->exchange, &outcome));
    if (outcome.index == batch->requests.count) return RAP_OK;
    *index = batch->read_of_request.items[outcome.index];
    return rap_remote_check_read(&batch->reads[*index], &batch->requests.items[outcome.index],
                                 &outcome.reply);
}

/* Gives a local read that is still to be made, or else a remote one that has landed. */
static rap_status take_next(rap_store_batch *batch, size_t *index) {
    RAP_TRY(rap_context_check(batch->context));
    while (batch->next_local < batch->count && needs_request(&batch->reads[batch->next_local]))
        batch->next_local++;
    if (batch->next_local < batch->count)
        *index = batch->next_local++;
    else if (batch->exchange)
        return await_remote(batch, index);
    return RAP_OK;
}

rap_status rap_store_batch_next(rap_store_batch *batch, size_t *index) {
    *index = batch->count;
    pthread_mutex_lock(&batch->lock);
    if (!batch->failure) batch->failure = take_next(batch, index);
    rap_status status = rap_status_copy(batch->failure);
    pthread_mutex_unlock(&batch->lock);
    if (status || *index == batch->count || !rap_url_is_local(batch->reads[*index].object->url))
        return status;

    status = rap_local_read(&batch->reads[*index], 1);
    if (!status) return RAP_OK;
    pthread_mutex_lock(&batch->lock);
    batch->failure = rap_status_first(batch->failure, rap_status_copy(status));
    pthread_mutex_unlock(&batch->lock);
    return status;
}

void rap_store_batch_free(rap_store_batch *batch) {
    if (!batch) return;
    rap_exchange_free(batch->exchange);
    free(batch->requests.items);
    rap_arena_free(&batch->arena);
    rap_status_free(batch->failure);
    pthread_mutex_destroy(&batch->lock);
    free(batch);
}

static rap_status read_local(const rap_context *context, const rap_store_read *reads,
                             size_t count) {
    RAP_TRY(check_reads(reads, count));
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
    return rap_url_is_local(url) ? LOCAL_MERGE_GAP : rap_pace_merge_gap(rap_pace_of(url));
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
