/* Hides and unhides keys. */
#include "builder/index/erasure.h"
#include "librap/statement.h"
#include "librap/wait.h"

typedef struct {
    bool hides;
    const char *dataset;
    const rap_scalar *parts;
    size_t key_count, part_count;
    rap_hide_summary *out;
} hiding_call;

static rap_status change(const rap_lake_call *given, void *state) {
    const hiding_call *call = state;
    const rap_catalog *catalog = &given->engine->catalog;
    rap_hiding_request request = {
        call->dataset, RAP_NEW(given->arena, Rap__V1__Key *, call->key_count), call->key_count};
    for (size_t i = 0; i < call->key_count; i++)
        request.keys[i] =
            rap_key_message(given->arena, call->parts + i * call->part_count, call->part_count);
    rap_hiding_outcome outcome;
    RAP_TRY(call->hides ? rap_hiding_add(catalog, given->context, &request, &outcome)
                        : rap_erasure_unhide(catalog, given->context, &request,
                                             RAP_BUILD_DEFAULT_MEMORY, &outcome));
    rap_hiding_warn(&outcome);
    if (call->out) *call->out = (rap_hide_summary){outcome.changed, outcome.hidden};
    return rap_entry_store_catch_up(given->engine->entries, given->context, call->dataset);
}

rap_error *rap_hide(rap_lake *lake, const char *dataset, const rap_scalar *parts, size_t key_count,
                    size_t part_count, const rap_observer *observer, rap_hide_summary *out) {
    return rap_lake_run(lake, observer, change,
                        &(hiding_call){true, dataset, parts, key_count, part_count, out});
}

rap_error *rap_unhide(rap_lake *lake, const char *dataset, const rap_scalar *parts,
                      size_t key_count, size_t part_count, const rap_observer *observer,
                      rap_hide_summary *out) {
    return rap_lake_run(lake, observer, change,
                        &(hiding_call){false, dataset, parts, key_count, part_count, out});
}
