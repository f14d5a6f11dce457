/* The fetcher interface over gRPC. Each file goes to the fetcher that scores highest for it
 * (rendezvous hashing), so its pages are cached once, and a fetcher that comes or goes moves only
 * its own share of the files. */
#include "lib/index/calls.h"
#include "router/cluster/calls.h"
#include "router/cluster/state.h"

#include <xxhash.h>

/* A fetcher's files spill over to their next choice while it has more calls under way than this
 * many, plus a quarter more than the average. */
enum { SPARE_CALLS = 4 };

/* The fetchers that are in the best state and not too busy. */
static rap_replicas list_willing(rap_replica_set *set, rap_arena *arena) {
    rap_replicas all = rap_replica_set_list(set, arena);
    rap_replicas best = {RAP_NEW_RAW(arena, rap_replica *, all.count), 0};
    unsigned *loads = RAP_NEW_RAW(arena, unsigned, all.count);
    rap_replica_state best_state = RAP_REPLICA_UNREACHABLE;
    size_t total = 0;
    for (size_t i = 0; i < all.count; i++) {
        rap_replica_state state = rap_replica_state_of(all.items[i]);
        if (state > best_state) continue;
        if (state < best_state) best.count = total = 0;
        best_state = state;
        total += loads[best.count] = all.items[i]->running;
        best.items[best.count++] = all.items[i];
    }
    rap_replicas willing = {best.items, 0};
    for (size_t i = 0; i < best.count; i++) {
        if (loads[i] > SPARE_CALLS + total * 5 / (4 * best.count)) continue;
        willing.items[willing.count++] = best.items[i];
    }
    return willing;
}

static uint32_t home_of(uint64_t file_id, rap_replicas fetchers) {
    uint32_t home = 0;
    uint64_t top_score = 0;
    for (uint32_t i = 0; i < fetchers.count; i++) {
        uint64_t score = XXH3_64bits_withSeed(&file_id, sizeof file_id, fetchers.items[i]->hash);
        if (score < top_score) continue;
        top_score = score;
        home = i;
    }
    return home;
}

/* One fetcher's part of a fetch. */
typedef struct {
    rap_replica *fetcher;
    RAP_VECTOR(rap_slice) slices;
    RAP_VECTOR(uint32_t) places; /* Of its slices, in the whole request. */
    uint64_t row_count;
    rap_fetch_request request;
    rap_fetch_reply reply;
    uint32_t next_row;
} share;

typedef struct {
    share *shares;
    size_t count;
    uint32_t *slice_shares;
    uint64_t row_count;
} division;

static division divide(const rap_fetch_request *whole, rap_replicas fetchers, rap_arena *arena) {
    size_t most = RAP_MAX(fetchers.count, 1);
    division parts = {.shares = RAP_NEW(arena, share, RAP_MIN(most, whole->slice_count)),
                      .slice_shares = RAP_NEW_RAW(arena, uint32_t, whole->slice_count)};
    share **by_fetcher = RAP_NEW(arena, share *, most);
    for (uint32_t i = 0; i < whole->slice_count; i++) {
        const rap_slice *slice = &whole->slices[i];
        uint32_t home = home_of(slice->file->file.id, fetchers);
        if (!by_fetcher[home]) by_fetcher[home] = &parts.shares[parts.count++];
        share *its = by_fetcher[home];
        its->fetcher = fetchers.count ? fetchers.items[home] : NULL;
        *RAP_PUSH(arena, &its->slices) = *slice;
        *RAP_PUSH(arena, &its->places) = i;
        uint64_t rows = rap_row_runs_total(slice->rows);
        its->row_count += rows;
        parts.row_count += rows;
        parts.slice_shares[i] = (uint32_t)(its - parts.shares);
    }
    return parts;
}

/* The shares' bounds on memory add up to no more than twice the whole's. */
static rap_cluster_call prepare(rap_cluster *cluster, const rap_fetch_request *whole,
                                const division *parts, share *its, rap_arena *arena) {
    uint64_t max_bytes = whole->max_bytes ? whole->max_bytes : RAP_FETCH_DEFAULT_MAX_BYTES;
    its->request = *whole;
    its->request.slices = its->slices.items;
    its->request.slice_count = its->slices.count;
    its->request.max_bytes =
        RAP_MAX(max_bytes / parts->count, max_bytes * its->row_count / parts->row_count);
    return (rap_cluster_call){rap_cluster_fetcher_set(cluster),
                              "/rap.v1.FetchService/Fetch",
                              rap_fetch_request_write(arena, &its->request),
                              &rap__v1__fetch_response__descriptor,
                              its->fetcher,
                              .weight = its->row_count};
}

static void join_rows(const rap_fetch_request *whole, division parts, rap_arena *arena,
                      rap_fetch_reply *out) {
    rap_column *columns = RAP_NEW_RAW(arena, rap_column, parts.count);
    size_t length = 0;
    for (size_t i = 0; i < parts.count; i++) {
        columns[i] = parts.shares[i].reply.rows;
        length += columns[i].length;
    }
    rap_row_ref *sources = RAP_NEW_RAW(arena, rap_row_ref, length);
    uint32_t *slices = RAP_NEW_RAW(arena, uint32_t, length);
    uint64_t *numbers = RAP_NEW_RAW(arena, uint64_t, length);
    for (uint32_t slice = 0, row = 0; slice < whole->slice_count; slice++) {
        share *its = &parts.shares[parts.slice_shares[slice]];
        for (; its->next_row < its->reply.rows.length &&
               its->places.items[its->reply.row_slices[its->next_row]] == slice;
             its->next_row++, row++) {
            sources[row] = (rap_row_ref){parts.slice_shares[slice], its->next_row};
            slices[row] = slice;
            numbers[row] = its->reply.row_numbers[its->next_row];
        }
    }
    out->rows = rap_column_gather(arena, whole->fields, columns, parts.count, sources, length);
    out->row_slices = slices;
    out->row_numbers = numbers;
}

static void join_reads(const rap_fetch_request *whole, division parts, rap_arena *arena,
                       rap_fetch_reply *out) {
    RAP_VECTOR(rap_fetch_read) reads = {0};
    for (const share *its = parts.shares; its < parts.shares + parts.count; its++) {
        out->read_count += its->reply.read_count;
        out->bytes_read += its->reply.bytes_read;
        for (size_t i = 0; whole->list_reads && i < its->reply.read_count; i++) {
            rap_fetch_read read = its->reply.reads[i];
            read.slice = its->places.items[read.slice];
            *RAP_PUSH(arena, &reads) = read;
        }
    }
    out->reads = reads.items;
}

static rap_status fetch(void *cluster, const rap_context *context, const rap_fetch_request *request,
                        rap_arena *arena, rap_fetch_reply *out) {
    division parts = divide(request, list_willing(rap_cluster_fetcher_set(cluster), arena), arena);
    rap_cluster_call *calls = RAP_NEW_RAW(arena, rap_cluster_call, parts.count);
    for (size_t i = 0; i < parts.count; i++) {
        calls[i] = prepare(cluster, request, &parts, &parts.shares[i], arena);
    }
    RAP_TRY(rap_cluster_call_all(context, calls, parts.count, arena));
    for (size_t i = 0; i < parts.count; i++) {
        share *its = &parts.shares[i];
        rap_status status = rap_fetch_reply_read(arena, &its->request, calls[i].reply, &its->reply);
        RAP_TRY(rap_status_prefix(status, "%s", calls[i].set->job));
    }
    if (parts.count == 1) {
        *out = parts.shares->reply;
        return RAP_OK;
    }
    *out = (rap_fetch_reply){0};
    join_rows(request, parts, arena, out);
    join_reads(request, parts, arena, out);
    return RAP_OK;
}

rap_fetch_interface rap_cluster_fetchers(rap_cluster *cluster) {
    return (rap_fetch_interface){fetch, cluster};
}
