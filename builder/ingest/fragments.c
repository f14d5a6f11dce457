/* SendFragments: takes one part of a job that `rap index --server` has built. */
#include "builder/ingest/audit.h"
#include "builder/ingest/call.h"

typedef struct {
    rap_rpc_call *call;
    const rap_job *job;
    const Rap__V1__SendFragmentsRequest *next; /* NULL at the end of the stream. */
    rap_arena message_arena;
} stream;

static void free_stream(stream *self) {
    rap_arena_free(&self->message_arena);
}

static rap_status advance(stream *self) {
    rap_arena_reset(&self->message_arena);
    void *message = NULL;
    RAP_TRY(rap_rpc_call_receive(self->call, &self->message_arena, &message));
    self->next = message;
    return self->next ? rap_ingest_check_same_job(self->job, self->next->dataset, self->next->job)
                      : RAP_OK;
}

/* Gives `out` an id only if the part is now in the catalog. */
static rap_status receive_part(stream *self, rap_part *out) {
    const rap_job_folder *folder = &self->job->folder;
    RAP_ARENA(arena);
    rap_catalog_upload *upload = NULL;
    RAP_TRY(
        rap_catalog_upload_start(folder->catalog, folder->context, folder->name, &arena, &upload));
    rap_sink sink = rap_catalog_upload_sink(upload);
    for (uint64_t size = 0; self->next;) {
        RAP_TRY(sink.write(sink.state, rap_proto_bytes(self->next->data)));
        size += self->next->data.len;
        if (self->next->end) {
            rap_part part = rap_part_from_proto(self->next->end);
            if (part.size != size)
                return rap_fail(RAP_INVALID_ARGUMENT,
                                "a fragment has %ju bytes, but its end says %ju", (uintmax_t)size,
                                (uintmax_t)part.size);
            RAP_TRY(rap_catalog_upload_finish(upload, &part));
            *out = part;
            return advance(self);
        }
        RAP_TRY(advance(self));
    }
    return rap_fail(RAP_INVALID_ARGUMENT, "the stream ends before the part's last fragment does");
}

static rap_status receive_run(stream *self, const rap_run *run, rap_arena *arena,
                              rap_run_output *out) {
    size_t count = run->recipe->index_count;
    rap_part *fragments = RAP_NEW(arena, rap_part, count);
    *out = (rap_run_output){
        .schema = run->recipe->schema, .fragments = fragments, .fragment_count = count};
    if (!run->indexes) RAP_TRY(receive_part(self, &out->file_table));
    for (uint32_t i = 0; i < count; i++)
        if (rap_run_has_index(run, i)) RAP_TRY(receive_part(self, &fragments[i]));
    return RAP_OK;
}

static rap_status receive_and_audit(stream *self, const rap_job_share *share, rap_arena *arena,
                                    rap_run_output_list *outputs) {
    for (size_t i = 0; i < share->run_count; i++)
        RAP_TRY(receive_run(self, &share->runs[i], arena, RAP_PUSH(arena, outputs)));
    while (self->next) {
        if (self->next->data.len || self->next->end)
            return rap_fail(RAP_INVALID_ARGUMENT,
                            "the stream goes on after the part's last fragment");
        RAP_TRY(advance(self));
    }
    for (size_t i = 0; i < share->run_count; i++)
        RAP_TRY(rap_ingest_audit(self->job->folder.catalog, self->job->folder.name, &share->runs[i],
                                 &outputs->items[i]));
    return RAP_OK;
}

static rap_status take_part(rap_ingest *ingest, rap_rpc_call *call, const rap_job *job,
                            const Rap__V1__SendFragmentsRequest *first, uint32_t *parts_done) {
    if (first->segment_size < RAP_BUILD_MIN_SEGMENT_SIZE ||
        first->segment_size > RAP_BUILD_MAX_SEGMENT_SIZE)
        return rap_fail(RAP_INVALID_ARGUMENT, "segment_size must be from %zu to %zu",
                        RAP_BUILD_MIN_SEGMENT_SIZE, RAP_BUILD_MAX_SEGMENT_SIZE);
    RAP_ARENA(arena);
    rap_job_share share;
    RAP_TRY(rap_ingest_open_share(ingest, job, &arena, &share));
    RAP_TRY(rap_job_share_take_part(&share, first->part, &arena));
    rap_workshop_set_segment_size(&share.workshop, first->segment_size);
    RAP_CLEANUP(free_stream) stream incoming = {.call = call, .job = job, .next = first};
    rap_run_output_list outputs = {0};
    rap_status status = receive_and_audit(&incoming, &share, &arena, &outputs);
    if (status) return rap_status_first(status, rap_job_folder_discard(&job->folder, &outputs));
    return rap_job_add_part(job, first->part, &outputs, parts_done);
}

rap_status rap_ingest_send_fragments(void *ingest, rap_rpc_call *call, const void *message) {
    (void)message;
    Rap__V1__SendFragmentsRequest *first = NULL;
    RAP_TRY(rap_ingest_receive_first(call, (void **)&first));
    rap_job job;
    RAP_TRY(rap_ingest_open_job(ingest, call, first->dataset, first->job, &job));
    RAP_TRY(rap_job_check_open(&job));
    Rap__V1__SendFragmentsResponse response = RAP__V1__SEND_FRAGMENTS_RESPONSE__INIT;
    RAP_TRY(take_part(ingest, call, &job, first, &response.parts_done));
    return rap_rpc_call_send(call, &response);
}
