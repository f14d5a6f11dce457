#include "cli/connection.h"

#include "lib/rpc/address.h"

const rap_option rap_server_address_options[] = {
    {"server", RAP_OPTION_TEXT, .value = "ADDR", .variable = true,
     .help = "Ask the server at HOST:PORT, in place of reading the catalog"},
    {0},
};

const rap_option rap_connection_options[] = {
    {"tls", RAP_OPTION_FLAG, .variable = true,
     .help = "Connect with TLS, trusting the system's certificate authorities"},
    {"tls-ca", RAP_OPTION_TEXT, .value = "FILE", .variable = true,
     .help = "Connect with TLS, trusting only these certificate authorities"},
    {"tls-cert", RAP_OPTION_TEXT, .value = "FILE", .variable = true,
     .help = "The certificate to show a server that asks for one"},
    {"tls-key", RAP_OPTION_TEXT, .value = "FILE", .variable = true,
     .help = "The private key of --tls-cert"},
    {"tls-server-name", RAP_OPTION_TEXT, .value = "NAME", .variable = true,
     .help = "The name in the server's certificate, if it is not that of the address"},
    {"token-file", RAP_OPTION_TEXT, .value = "FILE", .variable = true,
     .help = "Read the bearer token from this file, in place of RAP_TOKEN"},
    {0},
};

const rap_option rap_peer_options[] = {
    {"tls-ca", RAP_OPTION_TEXT, .value = "FILE",
     .help = "Call shards and fetchers with TLS, trusting these certificate authorities"},
    {"tls-peer-cert", RAP_OPTION_TEXT, .value = "FILE",
     .help = "The certificate to show shards and fetchers, if it is not --tls-cert"},
    {"tls-peer-key", RAP_OPTION_TEXT, .value = "FILE",
     .help = "The private key of --tls-peer-cert"},
    {"tls-server-name", RAP_OPTION_TEXT, .value = "NAME",
     .help = "The name in their certificates, if it is not that of their addresses"},
    {"token-file", RAP_OPTION_TEXT, .value = "FILE",
     .help = "Read the bearer token for them from this file, in place of RAP_TOKEN"},
    {0},
};

const char *rap_connection_server(const rap_arguments *arguments) {
    bool wants_catalog = rap_arguments_accepts(arguments, "catalog") &&
                         rap_arguments_typed(arguments, "catalog") &&
                         !rap_arguments_typed(arguments, "server");
    return wants_catalog ? NULL : rap_arguments_text(arguments, "server");
}

static bool is_given(const rap_arguments *arguments, const char *name) {
    return rap_arguments_accepts(arguments, name) && rap_arguments_has(arguments, name);
}

rap_rpc_credentials rap_connection_credentials(const rap_arguments *arguments) {
    bool has_peer_pair =
        is_given(arguments, "tls-peer-cert") || is_given(arguments, "tls-peer-key");
    /* A router's --tls-cert is first its own as a server, so there it does not ask for TLS. */
    bool is_client = !rap_arguments_accepts(arguments, "listen");
    return (rap_rpc_credentials){
        .tls = (is_given(arguments, "tls") && rap_arguments_flag(arguments, "tls")) ||
               is_given(arguments, "tls-server-name") || has_peer_pair ||
               (is_client && is_given(arguments, "tls-cert")),
        .ca_file = rap_arguments_text(arguments, "tls-ca"),
        .certificate_file =
            rap_arguments_text(arguments, has_peer_pair ? "tls-peer-cert" : "tls-cert"),
        .key_file = rap_arguments_text(arguments, has_peer_pair ? "tls-peer-key" : "tls-key"),
        .server_name = rap_arguments_text(arguments, "tls-server-name"),
        .token = getenv("RAP_TOKEN"),
        .token_file = rap_arguments_text(arguments, "token-file"),
    };
}

static void close_channel(void *channel) {
    rap_rpc_channel_close(channel);
}

rap_status rap_connection_open(const rap_arguments *arguments, rap_arena *arena,
                               rap_rpc_channel **out) {
    const char *server = rap_arguments_text(arguments, "server");
    if (!server) return rap_fail(RAP_USAGE, "--server ADDR is required");
    rap_address address;
    rap_status wrong = rap_address_parse(server, arena, &address);
    RAP_TRY(rap_status_with_code(rap_status_prefix(wrong, "--server"), RAP_USAGE));
    rap_rpc_credentials credentials = rap_connection_credentials(arguments);
    RAP_TRY(rap_rpc_channel_open(server, &credentials, out));
    rap_arena_defer(arena, close_channel, *out);
    return RAP_OK;
}
