#include "lib/index/calls/shared.h"

/* Well above what a router asks for. They bound the memory that one call can take. */
#define MAX_ROWS ((uint64_t)1 << 23)
#define MAX_BYTES ((uint64_t)1 << 30)

/* ---- Requests ---- */

Rap__V1__FetchRequest *rap_fetch_request_write(rap_arena *arena, const rap_fetch_request *request) {
    Rap__V1__FetchRequest *message = rap_proto_new(arena, &rap__v1__fetch_request__descriptor);
    message->dataset = rap_proto_of_text(request->version->name);
    message->selection = rap_selection_write(
        arena, request->version, (rap_selection){request->index, request->fields, request->filter});
    size_t count = request->slice_count;
    message->n_file_ids = message->n_keys = message->n_entries = count;
    message->file_ids = RAP_NEW_RAW(arena, uint64_t, count);
    message->keys = RAP_NEW_RAW(arena, ProtobufCBinaryData, count);
    message->entries = RAP_NEW_RAW(arena, ProtobufCBinaryData, count);
    rap_bytes latest = {0};
    for (size_t i = 0; i < count; i++) {
        const rap_slice *slice = &request->slices[i];
        message->file_ids[i] = slice->file->file.id;
        message->keys[i] = rap_repeated_key_write(slice->key, &latest);
        message->entries[i] = rap_slice_rows_write(arena, slice);
    }
    message->max_bytes = request->max_bytes;
    message->list_reads = request->list_reads;
    return message;
}

static rap_status read_slices(rap_arena *arena, const Rap__V1__FetchRequest *message,
                              const rap_file_record *const *records, rap_fetch_request *out) {
    size_t count = message->n_file_ids;
    if (message->n_keys != count || message->n_entries != count) {
        return rap_call_fail_request("slices");
    }
    rap_slice *slices = RAP_NEW_RAW(arena, rap_slice, count);
    rap_bytes latest = {0};
    uint64_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        slices[i] =
            (rap_slice){records[i], .key = rap_repeated_key_read(message->keys[i], &latest)};
        RAP_TRY(rap_status_with_code(rap_slice_rows_read(arena, message->entries[i], &slices[i]),
                                     RAP_INVALID_ARGUMENT));
        rows += rap_row_runs_total(slices[i].rows);
        if (rows > MAX_ROWS) return rap_fail(RAP_OUT_OF_RANGE, "too many rows were asked for");
    }
    out->slices = slices;
    out->slice_count = count;
    return RAP_OK;
}

rap_status rap_fetch_request_read(rap_arena *arena, const Rap__V1__FetchRequest *message,
                                  const rap_version *version, const rap_file_record *const *records,
                                  rap_fetch_request *out) {
    rap_selection selection;
    RAP_TRY(rap_selection_read(arena, message->selection, version, &selection));
    for (size_t i = 0; i < selection.filter.count; i++) {
        if (!rap_path_field(&selection.filter.items[i].path, selection.fields)) {
            return rap_call_fail_request("fields");
        }
    }
    rap_names key_names = rap_locate_key_names(version, selection.index);
    *out = (rap_fetch_request){
        .version = version,
        .index = selection.index,
        .fields = selection.fields,
        .filter = selection.filter,
        .key_column_count = key_names.count,
        .max_bytes = RAP_MIN(message->max_bytes, MAX_BYTES),
        .list_reads = message->list_reads,
    };
    RAP_TRY(rap_locate_paths(version, key_names, arena, &out->key_columns));
    return read_slices(arena, message, records, out);
}

/* ---- Replies ---- */

Rap__V1__FetchResponse *rap_fetch_reply_write(rap_arena *arena, const rap_fetch_request *request,
                                              const rap_fetch_reply *reply) {
    Rap__V1__FetchResponse *message = rap_proto_new(arena, &rap__v1__fetch_response__descriptor);
    message->rows = rap_values_write(arena, &reply->rows);
    message->n_row_counts = request->slice_count;
    message->row_counts = RAP_NEW(arena, uint32_t, request->slice_count);
    for (size_t row = 0; row < reply->rows.length; row++) {
        message->row_counts[reply->row_slices[row]]++;
    }
    if (request->filter.count) {
        message->n_row_numbers = reply->rows.length;
        message->row_numbers = (uint64_t *)reply->row_numbers;
    }
    message->read_count = reply->read_count;
    message->bytes_read = reply->bytes_read;
    message->n_reads = request->list_reads ? reply->read_count : 0;
    message->reads = RAP_NEW_RAW(arena, Rap__V1__FetchRead *, message->n_reads);
    for (size_t i = 0; i < message->n_reads; i++) {
        const rap_fetch_read *made = &reply->reads[i];
        Rap__V1__FetchRead *read = rap_proto_new(arena, &rap__v1__fetch_read__descriptor);
        read->slice = made->slice;
        read->offset = made->range.offset;
        read->size = made->range.size;
        read->start_nanos = made->start;
        read->duration_nanos = made->duration;
        message->reads[i] = read;
    }
    return message;
}

/* With no filter, each slice must have come back whole. */
static rap_status check_row_counts(const rap_fetch_request *request,
                                   const Rap__V1__FetchResponse *message, size_t length) {
    if (message->n_row_counts != request->slice_count) return rap_call_fail_reply("row counts");
    bool is_filtered = request->filter.count > 0;
    uint64_t total = 0;
    for (size_t i = 0; i < request->slice_count; i++) {
        uint64_t asked = rap_row_runs_total(request->slices[i].rows);
        if (is_filtered ? message->row_counts[i] > asked : message->row_counts[i] != asked) {
            return rap_call_fail_reply("row counts");
        }
        total += message->row_counts[i];
    }
    bool is_sound = total == length && (!is_filtered || message->n_row_numbers == length);
    return is_sound ? RAP_OK : rap_call_fail_reply("row counts");
}

static const uint64_t *list_all_numbers(rap_arena *arena, const rap_fetch_request *request,
                                        size_t length) {
    uint64_t *numbers = RAP_NEW_RAW(arena, uint64_t, length), *next = numbers;
    for (size_t i = 0; i < request->slice_count; i++) {
        rap_row_runs rows = request->slices[i].rows;
        for (const rap_row_run *run = rows.items; run < rows.items + rows.count; run++) {
            for (uint64_t n = 0; n < run->count; n++) *next++ = run->first + n;
        }
    }
    return numbers;
}

static rap_status read_reads(rap_arena *arena, const rap_fetch_request *request,
                             const Rap__V1__FetchResponse *message, rap_fetch_reply *out) {
    if (message->n_reads != message->read_count) return rap_call_fail_reply("reads");
    rap_fetch_read *reads = RAP_NEW_RAW(arena, rap_fetch_read, message->n_reads);
    for (size_t i = 0; i < message->n_reads; i++) {
        const Rap__V1__FetchRead *read = message->reads[i];
        if (read->slice >= request->slice_count) return rap_call_fail_reply("reads");
        reads[i] = (rap_fetch_read){
            read->slice, {read->offset, read->size}, read->start_nanos, read->duration_nanos};
    }
    out->reads = reads;
    return RAP_OK;
}

rap_status rap_fetch_reply_read(rap_arena *arena, const rap_fetch_request *request,
                                const Rap__V1__FetchResponse *message, rap_fetch_reply *out) {
    *out = (rap_fetch_reply){.read_count = message->read_count, .bytes_read = message->bytes_read};
    RAP_TRY(rap_values_read(arena, request->fields, message->rows, &out->rows));
    size_t length = out->rows.length;
    RAP_TRY(check_row_counts(request, message, length));

    uint32_t *slices = RAP_NEW_RAW(arena, uint32_t, length), *next = slices;
    for (uint32_t slice = 0; slice < request->slice_count; slice++) {
        for (uint32_t n = 0; n < message->row_counts[slice]; n++) *next++ = slice;
    }
    out->row_slices = slices;
    out->row_numbers =
        request->filter.count ? message->row_numbers : list_all_numbers(arena, request, length);
    return request->list_reads ? read_reads(arena, request, message, out) : RAP_OK;
}
