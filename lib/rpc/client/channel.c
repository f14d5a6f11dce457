#include "lib/rpc/address.h"
#include "lib/rpc/client/internal.h"
#include "lib/rpc/secrets.h"
#include "lib/rpc/trace.h"

#include <glib.h>
#include <grpc/grpc_security.h>
#include <pthread.h>

enum {
    FIRST_RECONNECT_MILLISECONDS = 100,
    MAX_RECONNECT_MILLISECONDS = 1000,
    KEEPALIVE_MILLISECONDS = 20000,
    RELOAD_SECONDS = 1,
};

struct rap_rpc_channel {
    rap_arena arena;
    const char *address;
    grpc_channel *core;
    bool uses_tls;

    const char *token_file;
    pthread_mutex_t lock;     /* Guards the two below. */
    grpc_slice authorization; /* Empty without a token. */
    int64_t next_token_read;
};

static rap_status set_token(rap_rpc_channel *channel, const char *text) {
    RAP_ARENA(scratch);
    const char *token = g_strstrip(rap_arena_format(&scratch, "%s", text));
    if (!rap_secret_is_token(token))
        return rap_fail(RAP_INVALID_ARGUMENT, "a token is one word of printable ASCII");
    grpc_slice_unref(channel->authorization);
    channel->authorization =
        grpc_slice_from_copied_string(rap_arena_format(&scratch, "Bearer %s", token));
    return RAP_OK;
}

static rap_status read_token(rap_rpc_channel *channel) {
    RAP_ARENA(scratch);
    const char *text;
    channel->next_token_read = rap_now() + RELOAD_SECONDS * RAP_SECOND;
    RAP_TRY(rap_secret_read(channel->token_file, &scratch, &text));
    return rap_status_prefix(set_token(channel, text), "%s", channel->token_file);
}

/* A file that is being replaced leaves the old token in use. */
static grpc_slice current_authorization(rap_rpc_channel *channel) {
    pthread_mutex_lock(&channel->lock);
    if (channel->token_file && rap_now() >= channel->next_token_read)
        rap_status_free(read_token(channel));
    grpc_slice value = grpc_slice_ref(channel->authorization);
    pthread_mutex_unlock(&channel->lock);
    return value;
}

/* gRPC would take a bad file in silence, and fail each handshake. */
static rap_status check_files(const rap_rpc_credentials *given) {
    RAP_ARENA(scratch);
    rap_secret roots = {.path = given->ca_file}, key = {.path = given->key_file},
               certificate = {.path = given->certificate_file};
    int64_t expiry;
    if (roots.path) {
        RAP_TRY(rap_secret_read(roots.path, &scratch, &roots.text));
        RAP_TRY(rap_secret_check_certificate(roots, &expiry));
    }
    if (!certificate.path && !key.path) return RAP_OK;
    if (!certificate.path || !key.path)
        return rap_fail(RAP_INVALID_ARGUMENT, "--tls-cert and --tls-key go together");
    RAP_TRY(rap_secret_read(certificate.path, &scratch, &certificate.text));
    RAP_TRY(rap_secret_check_certificate(certificate, &expiry));
    RAP_TRY(rap_secret_read(key.path, &scratch, &key.text));
    return rap_secret_check_key(key, certificate);
}

static grpc_channel_credentials *tls_credentials(const rap_rpc_credentials *given) {
    grpc_tls_credentials_options *options = grpc_tls_credentials_options_create();
    if (given->ca_file || given->certificate_file) {
        grpc_tls_certificate_provider *provider = grpc_tls_certificate_provider_file_watcher_create(
            given->key_file, given->certificate_file, given->ca_file, RELOAD_SECONDS);
        grpc_tls_credentials_options_set_certificate_provider(options, provider);
        grpc_tls_certificate_provider_release(provider);
    }
    if (given->ca_file) grpc_tls_credentials_options_watch_root_certs(options);
    if (given->certificate_file)
        grpc_tls_credentials_options_watch_identity_key_cert_pairs(options);
    grpc_tls_certificate_verifier *verifier = grpc_tls_certificate_verifier_host_name_create();
    grpc_tls_credentials_options_set_certificate_verifier(options, verifier);
    grpc_tls_certificate_verifier_release(verifier);
    /* The handshake has checked the name, and no call names another. */
    grpc_tls_credentials_options_set_check_call_host(options, 0);
    return grpc_tls_credentials_create(options);
}

static grpc_channel *create_core(const char *target, const rap_rpc_credentials *given, bool tls) {
    grpc_arg list[] = {
        rap_rpc_integer_arg(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, RAP_RPC_MAX_REPLY_SIZE),
        rap_rpc_integer_arg(GRPC_ARG_ENABLE_CHANNELZ, 0),
        rap_rpc_integer_arg(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1),
        rap_rpc_integer_arg(GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION, 0),
        rap_rpc_integer_arg(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0),
        rap_rpc_integer_arg(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
        rap_rpc_integer_arg(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
        rap_rpc_integer_arg(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
        rap_rpc_integer_arg(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, FIRST_RECONNECT_MILLISECONDS),
        rap_rpc_integer_arg(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, MAX_RECONNECT_MILLISECONDS),
        rap_rpc_integer_arg(GRPC_ARG_KEEPALIVE_TIME_MS, KEEPALIVE_MILLISECONDS),
        rap_rpc_integer_arg(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
        {.type = GRPC_ARG_STRING,
         .key = GRPC_SSL_TARGET_NAME_OVERRIDE_ARG,
         .value.string = (char *)given->server_name},
    };
    grpc_channel_args args = {RAP_COUNT(list) - (tls && given->server_name ? 0 : 1), list};
    grpc_channel_credentials *credentials =
        tls ? tls_credentials(given) : grpc_insecure_credentials_create();
    grpc_channel *core = grpc_channel_create(target, credentials, &args);
    grpc_channel_credentials_release(credentials);
    return core;
}

static rap_status set_up(rap_rpc_channel *channel, const char *text,
                         const rap_rpc_credentials *given) {
    rap_arena *arena = &channel->arena;
    rap_address address;
    RAP_TRY(rap_address_parse(text, arena, &address));
    if (strcmp(address.host, "::") == 0) address.host = "localhost";
    channel->address = rap_address_text(address, arena);
    if (given->token_file) {
        channel->token_file = rap_arena_format(arena, "%s", given->token_file);
        RAP_TRY(read_token(channel));
    } else if (given->token && *given->token) {
        RAP_TRY(rap_status_prefix(set_token(channel, given->token), "RAP_TOKEN"));
    }
    channel->uses_tls = given->tls || given->ca_file;
    if (channel->uses_tls) RAP_TRY(check_files(given));
    const char *target =
        address.is_unix ? channel->address : rap_arena_format(arena, "dns:///%s", channel->address);
    channel->core = create_core(target, given, channel->uses_tls);
    return RAP_OK;
}

rap_status rap_rpc_channel_open(const char *address, const rap_rpc_credentials *credentials,
                                rap_rpc_channel **out) {
    rap_rpc_core_start();
    rap_rpc_channel *channel = rap_allocate(sizeof *channel);
    *channel = (rap_rpc_channel){.lock = PTHREAD_MUTEX_INITIALIZER};
    rap_status status =
        set_up(channel, address, credentials ? credentials : &(rap_rpc_credentials){0});
    if (status)
        rap_rpc_channel_close(channel);
    else
        *out = channel;
    return status;
}

void rap_rpc_channel_close(rap_rpc_channel *channel) {
    if (!channel) return;
    if (channel->core) grpc_channel_destroy(channel->core);
    grpc_slice_unref(channel->authorization);
    rap_arena_free(&channel->arena);
    free(channel);
}

const char *rap_rpc_channel_address(const rap_rpc_channel *channel) {
    return channel->address;
}

static void add_header(rap_outgoing *call, const char *name, grpc_slice value) {
    call->headers[call->header_count++] =
        (grpc_metadata){.key = grpc_slice_from_static_string(name), .value = value};
}

void rap_outgoing_open(rap_outgoing *call, rap_rpc_channel *channel, const rap_context *context,
                       const char *method, int64_t timeout, grpc_completion_queue *queue) {
    int64_t deadline = context ? context->deadline : 0;
    if (timeout > 0 && timeout < rap_context_remaining(context)) deadline = rap_now() + timeout;
    *call = (rap_outgoing){.channel = channel};
    call->core = grpc_channel_create_call(channel->core, NULL, 0, queue,
                                          grpc_slice_from_static_string(method), NULL,
                                          rap_rpc_time_of(deadline), NULL);
    grpc_slice authorization = current_authorization(channel);
    if (GRPC_SLICE_LENGTH(authorization)) add_header(call, "authorization", authorization);
    if (context && context->trace_id[0]) {
        char header[RAP_TRACEPARENT_SIZE];
        rap_trace_write_header(context->trace_id, header);
        add_header(call, "traceparent", grpc_slice_from_copied_buffer(header, sizeof header));
    }
}

void rap_outgoing_close(rap_outgoing *call) {
    for (size_t i = 0; i < call->header_count; i++) grpc_slice_unref(call->headers[i].value);
    grpc_metadata_array_destroy(&call->reply_headers);
    grpc_metadata_array_destroy(&call->trailers);
    grpc_slice_unref(call->details);
    grpc_call_unref(call->core);
}

grpc_op rap_outgoing_send_headers(rap_outgoing *call) {
    return (grpc_op){
        .op = GRPC_OP_SEND_INITIAL_METADATA,
        .data.send_initial_metadata = {.count = call->header_count, .metadata = call->headers}};
}

grpc_op rap_outgoing_receive_headers(rap_outgoing *call) {
    return (grpc_op){.op = GRPC_OP_RECV_INITIAL_METADATA,
                     .data.recv_initial_metadata.recv_initial_metadata = &call->reply_headers};
}

grpc_op rap_outgoing_receive_status(rap_outgoing *call) {
    return (grpc_op){.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
                     .data.recv_status_on_client = {.trailing_metadata = &call->trailers,
                                                    .status = &call->code,
                                                    .status_details = &call->details}};
}

/* Every error that one of our handlers sends has this trailer. */
bool rap_outgoing_is_from_handler(const rap_outgoing *call) {
    for (size_t i = 0; i < call->trailers.count; i++)
        if (grpc_slice_str_cmp(call->trailers.metadata[i].key, "x-request-id") == 0) return true;
    return false;
}

/* gRPC puts the reason for a failed connection after a long preamble. It takes `cause` over. */
static rap_status fail_unreachable(const rap_rpc_channel *channel, rap_status cause) {
    static const char preamble[] = "Failed to connect to remote host: ";
    const char *whole = rap_status_message(cause), *found = strstr(whole, preamble);
    rap_status status = rap_fail(RAP_UNAVAILABLE, "cannot reach %s: %s", channel->address,
                                 found ? found + strlen(preamble) : whole);
    rap_status_free(cause);
    return status;
}

rap_status rap_outgoing_status(const rap_outgoing *call) {
    const rap_rpc_channel *channel = call->channel;
    rap_status status = rap_rpc_status_of_details(call->code, rap_rpc_slice_bytes(&call->details));
    if (!status || rap_outgoing_is_from_handler(call)) return status;
    /* A server that is shutting down cancels the calls that cross its goodbye on the wire. */
    bool was_dropped = call->code == GRPC_STATUS_CANCELLED && !call->was_cancelled;
    if (call->code != GRPC_STATUS_UNAVAILABLE && !was_dropped)
        return rap_status_prefix(status, "%s", channel->address);
    return rap_status_with_hint(
        fail_unreachable(channel, status), "check that a server runs there; %s",
        channel->uses_tls
            ? "it must use TLS, with a certificate for that name which --tls-ca signed,"
              " and may want --tls-cert"
            : "if it uses TLS, give --tls-ca or --tls");
}

void rap_outgoing_cancel(rap_outgoing *call) {
    call->was_cancelled = true;
    grpc_call_cancel(call->core, NULL);
}

rap_status rap_rpc_unpack_reply(const rap_rpc_channel *channel,
                                const ProtobufCMessageDescriptor *type, rap_bytes bytes,
                                rap_arena *arena, void **out) {
    *out = rap_proto_unpack(arena, type, bytes);
    if (*out) return RAP_OK;
    return rap_fail(RAP_INTERNAL, "the reply from %s is not a %s", channel->address, type->name);
}

bool rap_rpc_is_cancelled(const rap_context *context) {
    rap_status status = rap_context_check(context);
    bool is_cancelled = status && rap_status_code(status) == RAP_CANCELLED;
    rap_status_free(status);
    return is_cancelled;
}
