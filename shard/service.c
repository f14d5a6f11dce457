#include "shard/service.h"

#include "lib/index/folder_columns.h"
#include "lib/wire/calls.h"

static rap_status check_place(const rap_shard *shard, const Rap__V1__ShardPlace *place) {
    if (!place) return rap_fail(RAP_INVALID_ARGUMENT, "the request names no shard");
    if (place->index == shard->index && place->count == shard->count) return RAP_OK;
    return rap_status_with_hint(rap_fail(RAP_FAILED_PRECONDITION,
                                         "this is shard %u/%u, but the router expects %u/%u",
                                         shard->index, shard->count, place->index, place->count),
                                "give the router one --shard for each shard, in order from 0");
}

static rap_status get_state(void *service, rap_rpc_call *call, const void *message) {
    const rap_shard *shard = service;
    const Rap__V1__GetShardStateRequest *request = message;
    rap_arena *arena = rap_rpc_call_arena(call);
    RAP_TRY(check_place(shard, request->place));

    Rap__V1__GetShardStateResponse response = RAP__V1__GET_SHARD_STATE_RESPONSE__INIT;
    response.ready = rap_entry_store_is_ready(shard->store);
    response.hide_count = *rap_entry_store_hide_count(shard->store);
    response.catalog = rap_proto_of_text(rap_entry_store_catalog(shard->store).url);
    const rap_version **versions =
        rap_entry_store_current(shard->store, arena, &response.n_versions);
    response.versions = RAP_NEW(arena, Rap__V1__LoadedVersion *, response.n_versions);
    for (size_t i = 0; i < response.n_versions; i++) {
        const rap_version *version = versions[i];
        Rap__V1__LoadedVersion *loaded = rap_proto_new(arena, &rap__v1__loaded_version__descriptor);
        loaded->dataset = rap_proto_of_text(version->name);
        loaded->uuid = rap_proto_of_bytes(rap_bytes_of(&version->uuid, sizeof version->uuid));
        loaded->version = version->number;
        loaded->oldest_retained = version->oldest_retained;
        loaded->version_id = rap_proto_of_bytes(rap_bytes_of(&version->id, sizeof version->id));
        response.versions[i] = loaded;
    }
    return rap_rpc_call_send(call, &response);
}

/* The state of a call that waits for the planner. */
typedef struct {
    const rap_locate_interface *planner;
    const Rap__V1__LocateRequest *sent;
    rap_names names;
    const rap_version *version;
    rap_reservation memory;
    rap_locate_request request;
    rap_locate_reply reply;
} shard_call;

static rap_status new_call(const rap_shard *shard, rap_rpc_call *call,
                           const Rap__V1__ShardPlace *place, shard_call **out) {
    *out = RAP_NEW(rap_rpc_call_arena(call), shard_call, 1);
    (*out)->planner = &shard->planner;
    return check_place(shard, place);
}

static rap_status send_names(rap_rpc_call *call, void *state) {
    rap_names names = ((shard_call *)state)->names;
    Rap__V1__ListShardDatasetsResponse response = RAP__V1__LIST_SHARD_DATASETS_RESPONSE__INIT;
    response.n_datasets = names.count;
    response.datasets = RAP_NEW(rap_rpc_call_arena(call), ProtobufCBinaryData, names.count);
    for (size_t i = 0; i < names.count; i++)
        response.datasets[i] = rap_proto_of_text(names.items[i]);
    return rap_rpc_call_send(call, &response);
}

static rap_status list_datasets(void *shard, rap_rpc_call *call, const void *message) {
    const Rap__V1__ListShardDatasetsRequest *request = message;
    shard_call *self;
    RAP_TRY(new_call(shard, call, request->place, &self));
    return self->planner->list(self->planner->self, rap_rpc_call_context(call),
                               rap_rpc_call_arena(call), &self->names,
                               rap_rpc_call_then(call, send_names, self));
}

static rap_status find_version(shard_call *self, rap_rpc_call *call, ProtobufCBinaryData dataset,
                               uint64_t number, rap_rpc_step next) {
    rap_arena *arena = rap_rpc_call_arena(call);
    const char *name;
    RAP_TRY(rap_proto_text(arena, dataset, "dataset", &name));
    return self->planner->version(self->planner->self, rap_rpc_call_context(call), name, number,
                                  arena, &self->version, rap_rpc_call_then(call, next, self));
}

static rap_status send_version(rap_rpc_call *call, void *state) {
    Rap__V1__GetVersionResponse response = RAP__V1__GET_VERSION_RESPONSE__INIT;
    rap_folder_columns_write(((shard_call *)state)->version, rap_rpc_call_arena(call), &response);
    return rap_rpc_call_send(call, &response);
}

static rap_status get_version(void *shard, rap_rpc_call *call, const void *message) {
    const Rap__V1__GetVersionRequest *request = message;
    shard_call *self;
    RAP_TRY(new_call(shard, call, request->place, &self));
    return find_version(self, call, request->dataset, request->version, send_version);
}

/* ---- Locate ---- */

static rap_status send_located(rap_rpc_call *call, void *state) {
    shard_call *self = state;
    Rap__V1__LocateResponse *response;
    RAP_TRY(
        rap_locate_reply_write(rap_rpc_call_arena(call), &self->request, &self->reply, &response));
    return rap_rpc_call_send(call, response);
}

static rap_status take_located(rap_rpc_call *call, void *state) {
    enum { FEW_ITEMS = 256 };
    shard_call *self = state;
    rap_reservation_force(&self->memory, rap_arena_size(rap_rpc_call_arena(call)));
    return rap_rpc_call_compute(call, self->reply.count > FEW_ITEMS, send_located, self);
}

static rap_status plan(rap_rpc_call *call, void *state) {
    shard_call *self = state;
    return self->planner->locate(self->planner->self, rap_rpc_call_context(call), &self->request,
                                 rap_rpc_call_arena(call), &self->reply,
                                 rap_rpc_call_then(call, take_located, self));
}

static void release_memory(void *memory) {
    rap_reservation_release(memory);
}

static rap_status reserve(rap_rpc_call *call, void *state) {
    shard_call *self = state;
    rap_arena *arena = rap_rpc_call_arena(call);
    const rap_context *context = rap_rpc_call_context(call);
    RAP_TRY(rap_version_check_id(self->version,
                                 rap_version_id_read(self->sent->selection->version_id)));
    RAP_TRY(rap_locate_request_read(arena, self->sent, self->version, &self->request));
    self->memory = rap_runtime_reservation(context);
    rap_arena_defer(arena, release_memory, &self->memory);
    uint64_t size = RAP_MAX(rap_locate_memory(&self->request), 1);
    return rap_reservation_wait(&self->memory,
                                RAP_MIN(size, rap_budget_largest(self->memory.budget)), context,
                                rap_rpc_call_then(call, plan, self));
}

static rap_status locate(void *shard, rap_rpc_call *call, const void *message) {
    const Rap__V1__LocateRequest *sent = message;
    shard_call *self;
    RAP_TRY(new_call(shard, call, sent->place, &self));
    if (!sent->selection) return rap_fail(RAP_INVALID_ARGUMENT, "the request selects nothing");
    self->sent = sent;
    return find_version(self, call, sent->dataset, sent->selection->version, reserve);
}

const rap_rpc_method rap_shard_methods[] = {
    {"/rap.v1.ShardService/GetShardState", RAP_RPC_UNARY, RAP_ACCESS_CLUSTER,
     &rap__v1__get_shard_state_request__descriptor, get_state},
    {"/rap.v1.ShardService/ListShardDatasets", RAP_RPC_UNARY, RAP_ACCESS_CLUSTER,
     &rap__v1__list_shard_datasets_request__descriptor, list_datasets},
    {"/rap.v1.ShardService/GetVersion", RAP_RPC_UNARY, RAP_ACCESS_CLUSTER,
     &rap__v1__get_version_request__descriptor, get_version},
    {"/rap.v1.ShardService/Locate", RAP_RPC_UNARY, RAP_ACCESS_CLUSTER,
     &rap__v1__locate_request__descriptor, locate},
    {0},
};
