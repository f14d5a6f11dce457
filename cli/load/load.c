#include "cli/load/load.h"

#include "lib/base/pool.h"
#include "lib/base/reader.h"

#include <time.h>

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_SIZED = 2 };
enum { RESPONSE_STATS = 9, RESPONSE_ROW_COUNT = 10, STATS_READS = 1, STATS_BYTES = 2 };

typedef struct {
    const rap_load *load;
    int64_t start;
    atomic_bool has_failed;
    rap_load_result *results; /* One for each channel. */
} shared_run;

/* One channel's part of the run. It makes calls `next`, `next + channel_count`, and so on. */
typedef struct {
    shared_run *run;
    rap_rpc_channel *channel;
    rap_rpc_group *group;
    rap_load_result *result;
    uint64_t next;
    size_t places;
    size_t under_way;
    int64_t last_full; /* When every place was last taken. */
} sender;

typedef struct {
    uint64_t number, value;
    rap_bytes bytes;
} wire_field;

static wire_field read_field(rap_reader *reader) {
    uint64_t tag = rap_reader_varint(reader);
    wire_field field = {.number = tag >> 3};
    if ((tag & 7) == WIRE_VARINT)
        field.value = rap_reader_varint(reader);
    else if ((tag & 7) == WIRE_SIZED)
        field.bytes = rap_reader_sized(reader);
    else
        rap_reader_take(reader, (tag & 7) == WIRE_FIXED64 ? 8 : 4);
    return field;
}

static void count_stats(rap_bytes stats, rap_load_result *result) {
    for (rap_reader reader = rap_reader_of(stats); rap_reader_left(&reader);) {
        wire_field field = read_field(&reader);
        if (field.number == STATS_READS) result->reads += field.value;
        if (field.number == STATS_BYTES) result->bytes += field.value;
    }
}

/* Steps over the rows: to unpack them would make this a measure of the client. */
static void count_response(rap_bytes response, rap_load_result *result) {
    for (rap_reader reader = rap_reader_of(response); rap_reader_left(&reader);) {
        wire_field field = read_field(&reader);
        if (field.number == RESPONSE_ROW_COUNT) result->rows += field.value;
        if (field.number == RESPONSE_STATS) count_stats(field.bytes, result);
    }
}

/* A call's tag is the time that it waited for a place. */
static rap_status record(sender *self, rap_rpc_result call) {
    rap_load_result *result = self->result;
    if (self->under_way-- == self->places) self->last_full = rap_now();
    result->calls++;
    if (!call.status) {
        count_response(call.reply, result);
        rap_latencies_add(&result->latencies, call.elapsed + (int64_t)call.tag);
        return RAP_OK;
    }
    if (rap_status_code(call.status) == RAP_INVALID_ARGUMENT) return call.status;
    result->errors++;
    result->first_error = rap_status_first(result->first_error, call.status);
    return RAP_OK;
}

/* When the next call is to start, or 0 if it never is. */
static int64_t next_due(const sender *self, int64_t now) {
    const rap_load *load = self->run->load;
    int64_t start = self->run->start, due = now;
    if (load->rate) due = start + (int64_t)((double)self->next * RAP_SECOND / (double)load->rate);
    if (load->duration && RAP_MAX(due, now) - start >= load->duration) return 0;
    if (load->call_limit && self->next >= load->call_limit) return 0;
    return self->run->has_failed ? 0 : due;
}

static void start_call(sender *self, int64_t due) {
    const rap_load *load = self->run->load;
    rap_rpc_group_start(self->group, self->channel, "/rap.v1.LookupService/Get",
                        load->requests[self->next % load->request_count], load->timeout,
                        (size_t)RAP_MAX(self->last_full - due, 0));
    self->next += load->channel_count;
    self->under_way++;
}

static void sleep_until(int64_t time) {
    struct timespec end = {time / RAP_SECOND, time % RAP_SECOND};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
}

static rap_status send_all(sender *self) {
    RAP_ARENA(replies);
    for (;;) {
        int64_t now = rap_now(), due = self->under_way < self->places ? next_due(self, now) : 0;
        rap_rpc_result call;
        if (due && due <= now) {
            start_call(self, due);
        } else if (self->under_way == 0) {
            if (!due) return RAP_OK;
            sleep_until(due);
        } else if (rap_rpc_group_next(self->group, due, &replies, &call)) {
            RAP_TRY(record(self, call));
            rap_arena_reset(&replies);
        }
    }
}

static rap_status run_channel(void *state, size_t index, size_t worker) {
    (void)worker;
    shared_run *run = state;
    size_t channels = run->load->channel_count;
    sender self = {.run = run,
                   .channel = run->load->channels[index],
                   .group = rap_rpc_group_new(NULL),
                   .result = &run->results[index],
                   .next = index,
                   .places = (run->load->concurrency + channels - 1 - index) / channels};
    rap_status status = send_all(&self);
    if (status) run->has_failed = true;
    rap_rpc_group_free(self.group);
    return status;
}

static void merge(rap_load_result *into, const rap_load_result *part) {
    into->calls += part->calls;
    into->errors += part->errors;
    into->rows += part->rows;
    into->reads += part->reads;
    into->bytes += part->bytes;
    into->first_error = rap_status_first(into->first_error, part->first_error);
    rap_latencies_merge(&into->latencies, &part->latencies);
}

rap_status rap_load_run(const rap_load *load, rap_load_result *out) {
    RAP_ARENA(arena);
    size_t count = load->channel_count;
    shared_run run = {.load = load, .results = RAP_NEW(&arena, rap_load_result, count)};
    run.start = rap_now();
    rap_status status = rap_pool_run_on_threads(count, count, run_channel, &run);
    out->elapsed = rap_now() - run.start;
    for (size_t i = 0; i < count; i++) merge(out, &run.results[i]);
    return status;
}
