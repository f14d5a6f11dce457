#include "cli/hiding.h"

#include "builder/index/build_context.h"
#include "builder/index/erasure.h"
#include "builder/ingest/client.h"
#include "cli/connection.h"
#include "cli/lookup/key_file.h"

#include <inttypes.h>
#include <stdio.h>

const rap_option rap_hiding_options[] = {
    {"keys-from", RAP_OPTION_TEXT, .value = "FILE",
     .help = "Also take the key on each line of FILE, or of standard input if it is -"},
    {0},
};

static rap_status change(const rap_arguments *arguments, const rap_hiding_request *request,
                         bool hides, rap_arena *arena, rap_hiding_outcome *out) {
    if (rap_connection_server(arguments)) {
        rap_rpc_channel *server;
        RAP_TRY(rap_connection_open(arguments, arena, &server));
        return rap_ingest_set_hidden(server, NULL, request, hides, out);
    }
    rap_catalog catalog;
    RAP_TRY(rap_catalog_open(arena, rap_arguments_text(arguments, "catalog"), &catalog));
    return hides ? rap_hiding_add(&catalog, NULL, request, out)
                 : rap_erasure_unhide(&catalog, NULL, request, RAP_BUILD_DEFAULT_MEMORY, out);
}

rap_status rap_hiding_command_run(const rap_arguments *arguments, bool hides, rap_arena *arena) {
    rap_hiding_request request = {.name = rap_arguments_operand(arguments, 0)};
    RAP_TRY(rap_keys_of_arguments(arguments, hides ? "hide" : "unhide", arena, &request.keys,
                                  &request.key_count));
    rap_hiding_outcome outcome;
    RAP_TRY(change(arguments, &request, hides, arena, &outcome));
    fprintf(stderr, "%s %" PRIu64 " key%s; %s now has %" PRIu64 " hidden\n",
            hides ? "hid" : "unhid", outcome.changed, outcome.changed == 1 ? "" : "s", request.name,
            outcome.hidden);
    rap_hiding_warn(&outcome);
    return RAP_OK;
}
