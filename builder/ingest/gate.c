#include "builder/ingest/gate.h"

#define POLL_INTERVAL (5 * RAP_MILLISECOND)

static bool take_place(atomic_int *taken, int limit) {
    for (int seen = *taken; seen < limit;)
        if (atomic_compare_exchange_weak(taken, &seen, seen + 1)) return true;
    return false;
}

static void give_place(void *taken) {
    atomic_fetch_sub((atomic_int *)taken, 1);
}

rap_status rap_ingest_gate_enter(rap_ingest_gate *gate, const rap_context *context,
                                 rap_arena *arena) {
    if (!take_place(&gate->admitted, RAP_INGEST_MAX_BUILDS + RAP_INGEST_MAX_WAITING))
        return rap_status_with_hint(
            rap_fail(RAP_RESOURCE_EXHAUSTED,
                     "the server has %d ingest calls under way, which is the limit",
                     RAP_INGEST_MAX_BUILDS + RAP_INGEST_MAX_WAITING),
            "repeat the call after a pause");
    rap_arena_defer(arena, give_place, &gate->admitted);
    while (!take_place(&gate->running, RAP_INGEST_MAX_BUILDS))
        RAP_TRY(rap_context_sleep(context, POLL_INTERVAL));
    rap_arena_defer(arena, give_place, &gate->running);
    return RAP_OK;
}
