#include "router/service.h"

#include "lib/base/metrics.h"
#include "lib/rows/arrow.h"
#include "lib/rows/wire.h"
#include "router/request.h"
#include "router/response.h"

#include <inttypes.h>

RAP_COUNTER(rows_returned, "rap_rows_returned_total", "Rows that lookups returned.");

/* Few pages hold more rows than this within their bytes, so reading more would be wasted. */
#define MOST_ROWS_THAT_FIT 65536

static rap_status set_page_size(rap_query *query) {
    if (query->limit > RAP_PAGE_MAX_ROWS) {
        return rap_status_with_hint(
            rap_fail(RAP_INVALID_ARGUMENT,
                     "a page holds at most %d rows, but the limit is %" PRIu64, RAP_PAGE_MAX_ROWS,
                     query->limit),
            "follow next_cursor, or call Stream");
    }
    bool is_paged = !query->sql && query->kind != RAP_QUERY_AGGREGATE;
    if (!is_paged) return RAP_OK;
    query->limit = query->limit ? RAP_MIN(query->limit, MOST_ROWS_THAT_FIT) : RAP_PAGE_DEFAULT_ROWS;
    return RAP_OK;
}

static void note_work(rap_rpc_call *call, uint64_t rows, uint64_t reads) {
    rap_metric_add(&rows_returned, (int64_t)rows);
    rap_rpc_call_note(call, "rows", (int64_t)rows);
    rap_rpc_call_note(call, "reads", (int64_t)reads);
}

/* Get, BatchGet, Range and Aggregate. */
static rap_status send_page(void *service, rap_rpc_call *call, const void *request) {
    rap_client *client = service;
    const ProtobufCMessage *message = request;
    rap_arena *arena = rap_rpc_call_arena(call);
    rap_query *query = RAP_NEW(arena, rap_query, 1);
    rap_response_style style = {.with_key_rows =
                                    message->descriptor == &rap__v1__batch_get_request__descriptor};
    RAP_TRY(rap_request_read(arena, message, query, &style.format));
    RAP_TRY(set_page_size(query));

    rap_lookup *lookup;
    rap_page page;
    RAP_TRY(client->open(client, rap_rpc_call_context(call), query, arena, &lookup));
    RAP_TRY(lookup->next(lookup, &page));

    RAP_BUFFER(response);
    size_t row_count;
    RAP_TRY(rap_response_write(style, lookup, &page, 0, &response, &row_count));
    if (query->sql && (row_count < page.rows.length || !page.is_last)) {
        return rap_status_with_hint(
            rap_fail(RAP_RESOURCE_EXHAUSTED, "the result of the SQL does not fit in one response"),
            "select less, or call Stream");
    }
    note_work(call, row_count, page.reads);
    return rap_rpc_call_send_bytes(call, rap_buffer_bytes(&response));
}

/* Reads the lookup inside a StreamRequest or an ExplainRequest. Its dataset is not a top-level
 * field, so the server has not checked the caller's right to it. */
static rap_status read_inner(rap_rpc_call *call, const void *inner, rap_query **query,
                             Rap__V1__Format *format) {
    if (!inner) return rap_fail(RAP_INVALID_ARGUMENT, "the request holds no lookup");
    rap_arena *arena = rap_rpc_call_arena(call);
    *query = RAP_NEW(arena, rap_query, 1);
    RAP_TRY(rap_request_read(arena, inner, *query, format));
    return rap_rpc_call_authorize(call, RAP_ACCESS_READ, (*query)->dataset);
}

static rap_status stream_page(rap_rpc_call *call, rap_response_style style, rap_lookup *lookup,
                              const rap_page *page) {
    RAP_BUFFER(response);
    size_t sent = 0;
    do {
        size_t row_count;
        RAP_TRY(rap_response_write(style, lookup, page, sent, &response, &row_count));
        RAP_TRY(rap_rpc_call_send_bytes(call, rap_buffer_bytes(&response)));
        sent += row_count;
    } while (sent < page->rows.length);
    return RAP_OK;
}

static rap_status stream(void *service, rap_rpc_call *call, const void *message) {
    rap_client *client = service;
    const Rap__V1__StreamRequest *request = message;
    rap_response_style style = {
        .with_key_rows = request->lookup_case == RAP__V1__STREAM_REQUEST__LOOKUP_BATCH_GET,
        .is_stream = true,
    };
    rap_query *query = NULL;
    RAP_TRY(read_inner(call, request->lookup_case ? request->get : NULL, &query, &style.format));

    rap_lookup *lookup;
    RAP_TRY(
        client->open(client, rap_rpc_call_context(call), query, rap_rpc_call_arena(call), &lookup));
    uint64_t rows = 0, reads = 0;
    for (rap_page page = {0}; !page.is_last;) {
        RAP_TRY(lookup->next(lookup, &page));
        RAP_TRY(stream_page(call, style, lookup, &page));
        rows += page.rows.length;
        reads += page.reads;
    }
    note_work(call, rows, reads);
    return RAP_OK;
}

static rap_status explain(void *service, rap_rpc_call *call, const void *message) {
    rap_client *client = service;
    const Rap__V1__ExplainRequest *request = message;
    rap_query *query = NULL;
    Rap__V1__Format format;
    RAP_TRY(read_inner(call, request->lookup_case ? request->get : NULL, &query, &format));
    Rap__V1__ExplainResponse *response;
    RAP_TRY(client->explain(client, rap_rpc_call_context(call), query, rap_rpc_call_arena(call),
                            &response));
    return rap_rpc_call_send(call, response);
}

static rap_status list_datasets(void *service, rap_rpc_call *call, const void *request) {
    (void)request;
    rap_client *client = service;
    rap_arena *arena = rap_rpc_call_arena(call);
    rap_name_list names;
    RAP_TRY(client->list(client, rap_rpc_call_context(call), arena, &names));

    Rap__V1__ListDatasetsResponse response = RAP__V1__LIST_DATASETS_RESPONSE__INIT;
    response.datasets = RAP_NEW(arena, ProtobufCBinaryData, names.count);
    for (size_t i = 0; i < names.count; i++) {
        if (!rap_rpc_call_allows(call, RAP_ACCESS_READ, names.items[i])) continue;
        response.datasets[response.n_datasets++] = rap_proto_of_text(names.items[i]);
    }
    return rap_rpc_call_send(call, &response);
}

static rap_status add_schema_form(rap_arena *arena, const rap_field *schema, Rap__V1__Format format,
                                  Rap__V1__DescribeDatasetResponse *response) {
    RAP_BUFFER(form);
    rap_column no_rows = rap_column_new(arena, schema, 0);
    if (format == RAP__V1__FORMAT__FORMAT_ARROW) {
        RAP_TRY(rap_arrow_put_stream(&form, &no_rows));
        response->arrow = rap_proto_of_bytes(rap_buffer_release(&form, arena));
    } else if (format == RAP__V1__FORMAT__FORMAT_PACKED) {
        rap_packed_write(&form, &no_rows);
        response->packed = rap_proto_of_bytes(rap_buffer_release(&form, arena));
    }
    return RAP_OK;
}

static rap_status describe_dataset(void *service, rap_rpc_call *call, const void *message) {
    rap_client *client = service;
    const Rap__V1__DescribeDatasetRequest *request = message;
    rap_arena *arena = rap_rpc_call_arena(call);
    const char *name;
    rap_description dataset;
    RAP_TRY(rap_proto_text(arena, request->dataset, "dataset", &name));
    RAP_TRY(client->describe(client, rap_rpc_call_context(call), name, arena, &dataset));

    Rap__V1__DescribeDatasetResponse response = RAP__V1__DESCRIBE_DATASET_RESPONSE__INIT;
    response.dataset = rap_proto_of_text(dataset.name);
    response.version = dataset.version;
    response.schema = rap_wire_schema(arena, dataset.schema);
    response.key_columns = rap_names_write(arena, dataset.key_columns);
    response.n_key_columns = dataset.key_columns.count;
    response.by_columns = rap_names_write(arena, dataset.by_columns);
    response.n_by_columns = dataset.by_columns.count;
    response.order_column = rap_proto_of_text(dataset.order_column);
    response.covered_columns = rap_names_write(arena, dataset.covered_columns);
    response.n_covered_columns = dataset.covered_columns.count;
    response.aggregates = rap_names_write(arena, dataset.aggregates);
    response.n_aggregates = dataset.aggregates.count;
    response.file_count = dataset.file_count;
    response.row_count = dataset.row_count;
    RAP_TRY(add_schema_form(arena, dataset.schema, request->format, &response));
    return rap_rpc_call_send(call, &response);
}

const rap_rpc_method rap_lookup_methods[] = {
    {"/rap.v1.LookupService/Get", RAP_RPC_UNARY, RAP_ACCESS_READ, &rap__v1__get_request__descriptor,
     send_page},
    {"/rap.v1.LookupService/BatchGet", RAP_RPC_UNARY, RAP_ACCESS_READ,
     &rap__v1__batch_get_request__descriptor, send_page},
    {"/rap.v1.LookupService/Range", RAP_RPC_UNARY, RAP_ACCESS_READ,
     &rap__v1__range_request__descriptor, send_page},
    {"/rap.v1.LookupService/Aggregate", RAP_RPC_UNARY, RAP_ACCESS_READ,
     &rap__v1__aggregate_request__descriptor, send_page},
    {"/rap.v1.LookupService/Stream", RAP_RPC_SERVER_STREAM, RAP_ACCESS_READ,
     &rap__v1__stream_request__descriptor, stream},
    {"/rap.v1.LookupService/Explain", RAP_RPC_UNARY, RAP_ACCESS_READ,
     &rap__v1__explain_request__descriptor, explain},
    {"/rap.v1.LookupService/ListDatasets", RAP_RPC_UNARY, RAP_ACCESS_READ,
     &rap__v1__list_datasets_request__descriptor, list_datasets},
    {"/rap.v1.LookupService/DescribeDataset", RAP_RPC_UNARY, RAP_ACCESS_READ,
     &rap__v1__describe_dataset_request__descriptor, describe_dataset},
    {0},
};
