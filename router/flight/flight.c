/* No Flight request has a field `dataset`, so each handler authorises the one that it finds. */
#include "router/flight/flight.h"

#include "arrow/flight/protocol/flight.pb-c.h"
#include "lib/rows/arrow.h"
#include "lib/rows/cast.h"
#include "router/flight/ticket.h"

#include <inttypes.h>

typedef Arrow__Flight__Protocol__FlightDescriptor descriptor;
typedef Arrow__Flight__Protocol__FlightInfo flight_info;

enum { BODY_TAG = 1000 << 3 | 2, UNKNOWN = -1 };

/* Small enough that a client decodes one batch while the next is encoded, in the same memory. */
enum { BATCH_ROWS = 4096, BATCH_BYTES = 2 << 20 };

static rap_status open_ticket(rap_client *client, rap_rpc_call *call, ProtobufCBinaryData ticket,
                              rap_lookup **out) {
    rap_arena *arena = rap_rpc_call_arena(call);
    rap_query *query = RAP_NEW(arena, rap_query, 1);
    RAP_TRY(rap_ticket_read(arena, rap_proto_bytes(ticket), query));
    RAP_TRY(rap_rpc_call_authorize(call, RAP_ACCESS_READ, query->dataset));
    return client->open(client, rap_rpc_call_context(call), query, arena, out);
}

/* Sends an IPC message, and empties `message`. */
static rap_status send_message(rap_rpc_call *call, rap_buffer *message, const char *metadata) {
    rap_bytes header, body;
    rap_arrow_split(rap_buffer_bytes(message), &header, &body);
    message->size = 0;
    Arrow__Flight__Protocol__FlightData data = ARROW__FLIGHT__PROTOCOL__FLIGHT_DATA__INIT;
    data.data_header = rap_proto_of_bytes(header);
    data.app_metadata = rap_proto_of_text(metadata);
    RAP_BUFFER(front);
    rap_proto_append(&front, &data);
    rap_buffer_put_varint(&front, BODY_TAG);
    rap_buffer_put_varint(&front, body.size);
    return rap_rpc_call_send_parts(call, (rap_bytes[]){rap_buffer_bytes(&front), body}, 2);
}

static size_t rows_that_fit(const rap_column *rows, size_t first) {
    size_t count = RAP_MIN(rows->length - first, BATCH_ROWS);
    for (size_t size; count > 1 && (size = rap_column_size(rows, first, count)) > BATCH_BYTES;)
        count = RAP_MAX((size_t)(0.9 * BATCH_BYTES * (double)count / (double)size), 1);
    return count;
}

static rap_status send_page(rap_rpc_call *call, const rap_page *page, const rap_field *schema,
                            rap_buffer *message) {
    RAP_ARENA(scratch);
    const char *metadata = rap_arena_format(&scratch, "{\"version\":%" PRIu64 "}", page->version);
    rap_column rows;
    RAP_TRY(rap_column_cast(&scratch, &page->rows, schema, &rows));
    size_t sent = 0;
    do {
        rap_column batch = rap_column_slice(&scratch, &rows, sent, rows_that_fit(&rows, sent));
        RAP_TRY(rap_arrow_put_batch(message, &batch));
        RAP_TRY(send_message(call, message, metadata));
        sent += batch.length;
    } while (sent < rows.length);
    return RAP_OK;
}

static rap_status do_get(void *client, rap_rpc_call *call, const void *request) {
    const Arrow__Flight__Protocol__Ticket *ticket = request;
    rap_lookup *lookup;
    RAP_TRY(open_ticket(client, call, ticket->ticket, &lookup));
    RAP_BUFFER(message);
    const rap_field *schema = NULL;
    uint64_t rows = 0, reads = 0;
    for (rap_page page = {0}; !page.is_last; rows += page.rows.length, reads += page.reads) {
        RAP_TRY(lookup->next(lookup, &page));
        if (!schema) {
            schema = rap_arrow_choose_schema(rap_rpc_call_arena(call), &page.rows);
            rap_arrow_put_schema(&message, schema);
            RAP_TRY(send_message(call, &message, NULL));
        }
        RAP_TRY(send_page(call, &page, schema, &message));
    }
    rap_rpc_call_note(call, "rows", (int64_t)rows);
    rap_rpc_call_note(call, "reads", (int64_t)reads);
    return RAP_OK;
}

static ProtobufCBinaryData schema_message(rap_arena *arena, const rap_field *schema) {
    RAP_BUFFER(message);
    rap_arrow_put_schema(&message, schema);
    return rap_proto_of_bytes(rap_buffer_release(&message, arena));
}

static rap_status describe_dataset(rap_client *client, rap_rpc_call *call, const char *name,
                                   flight_info *info) {
    rap_arena *arena = rap_rpc_call_arena(call);
    rap_description dataset;
    RAP_TRY(rap_rpc_call_authorize(call, RAP_ACCESS_READ, name));
    RAP_TRY(client->describe(client, rap_rpc_call_context(call), name, arena, &dataset));
    info->schema = schema_message(arena, dataset.schema);
    info->total_records = (int64_t)dataset.row_count;
    return RAP_OK;
}

/* The schema that DoGet will give can depend on the first page, so that is read. */
static rap_status describe_command(rap_client *client, rap_rpc_call *call,
                                   ProtobufCBinaryData command, flight_info *info) {
    rap_arena *arena = rap_rpc_call_arena(call);
    rap_lookup *lookup;
    rap_page page;
    RAP_TRY(open_ticket(client, call, command, &lookup));
    RAP_TRY(lookup->next(lookup, &page));
    info->schema = schema_message(arena, rap_arrow_choose_schema(arena, &page.rows));
    info->total_records = page.is_last ? (int64_t)page.rows.length : UNKNOWN;
    info->n_endpoint = 1;
    info->endpoint = RAP_NEW(arena, Arrow__Flight__Protocol__FlightEndpoint *, 1);
    info->endpoint[0] = rap_proto_new(arena, &arrow__flight__protocol__flight_endpoint__descriptor);
    info->endpoint[0]->ticket = rap_proto_new(arena, &arrow__flight__protocol__ticket__descriptor);
    info->endpoint[0]->ticket->ticket = command;
    return RAP_OK;
}

static rap_status describe(rap_client *client, rap_rpc_call *call, const descriptor *wanted,
                           flight_info *info) {
    arrow__flight__protocol__flight_info__init(info);
    info->flight_descriptor = (descriptor *)wanted;
    info->total_bytes = UNKNOWN;
    info->ordered = true;
    if (wanted->type == ARROW__FLIGHT__PROTOCOL__FLIGHT_DESCRIPTOR__DESCRIPTOR_TYPE__CMD)
        return describe_command(client, call, wanted->cmd, info);
    if (wanted->n_path != 1)
        return rap_fail(
            RAP_INVALID_ARGUMENT,
            "a flight's descriptor is a ticket, or a path that is just a dataset's name");
    const char *name;
    RAP_TRY(rap_proto_text(rap_rpc_call_arena(call), wanted->path[0], "the path", &name));
    return describe_dataset(client, call, name, info);
}

static rap_status get_flight_info(void *client, rap_rpc_call *call, const void *request) {
    flight_info info;
    RAP_TRY(describe(client, call, request, &info));
    return rap_rpc_call_send(call, &info);
}

static rap_status get_schema(void *client, rap_rpc_call *call, const void *request) {
    flight_info info;
    RAP_TRY(describe(client, call, request, &info));
    Arrow__Flight__Protocol__SchemaResult result = ARROW__FLIGHT__PROTOCOL__SCHEMA_RESULT__INIT;
    result.schema = info.schema;
    return rap_rpc_call_send(call, &result);
}

static rap_status list_flights(void *service, rap_rpc_call *call, const void *criteria) {
    (void)criteria;
    rap_client *client = service;
    rap_name_list names;
    RAP_TRY(client->list(client, rap_rpc_call_context(call), rap_rpc_call_arena(call), &names));
    for (size_t i = 0; i < names.count; i++) {
        if (!rap_rpc_call_allows(call, RAP_ACCESS_READ, names.items[i])) continue;
        ProtobufCBinaryData name = rap_proto_of_text(names.items[i]);
        descriptor path = ARROW__FLIGHT__PROTOCOL__FLIGHT_DESCRIPTOR__INIT;
        path.type = ARROW__FLIGHT__PROTOCOL__FLIGHT_DESCRIPTOR__DESCRIPTOR_TYPE__PATH;
        path.path = &name;
        path.n_path = 1;
        RAP_TRY(get_flight_info(client, call, &path));
    }
    return RAP_OK;
}

#define METHOD(name) "/arrow.flight.protocol.FlightService/" name

const rap_rpc_method rap_flight_methods[] = {
    {METHOD("ListFlights"), RAP_RPC_SERVER_STREAM, RAP_ACCESS_READ,
     &arrow__flight__protocol__criteria__descriptor, list_flights},
    {METHOD("GetFlightInfo"), RAP_RPC_UNARY, RAP_ACCESS_READ,
     &arrow__flight__protocol__flight_descriptor__descriptor, get_flight_info},
    {METHOD("GetSchema"), RAP_RPC_UNARY, RAP_ACCESS_READ,
     &arrow__flight__protocol__flight_descriptor__descriptor, get_schema},
    {METHOD("DoGet"), RAP_RPC_SERVER_STREAM, RAP_ACCESS_READ,
     &arrow__flight__protocol__ticket__descriptor, do_get},
    {0},
};
