#include "fetcher/gather.h"

#include "fetcher/row_cache.h"
#include "lib/rows/pack.h"

typedef struct {
    rap_fetch_plan *plan;
    rap_arena *arena;
    RAP_VECTOR(rap_column) parts;
    rap_slice_rows *slices;
    uint64_t size;
    float page_hit_rate;
} gatherer;

static const rap_slice *slice_at(const gatherer *self, const rap_planned_slice *planned) {
    return &self->plan->request->slices[planned->place];
}

/* ---- Putting a file's rows in the order of its slices ---- */

/* A run of the file's rows, and where a unit decoded it to. */
typedef struct {
    rap_row_run run;
    rap_row_ref source;
} decoded_run;

typedef RAP_VECTOR(decoded_run) decoded_run_list;

static decoded_run_list list_runs(const rap_read_unit *units, size_t count, rap_arena *arena) {
    decoded_run_list runs = {0};
    for (uint32_t unit = 0; unit < count; unit++) {
        rap_row_runs rows = units[unit].rows;
        RAP_RESERVE(arena, &runs, rows.count);
        rap_row_ref source = {unit, 0};
        for (size_t i = 0; i < rows.count; i++) {
            runs.items[runs.count++] = (decoded_run){rows.items[i], source};
            source.row += (uint32_t)rows.items[i].count;
        }
    }
    return runs;
}

static size_t find_run(const decoded_run_list *runs, size_t from, uint64_t row) {
    if (row < runs->items[from].run.first + runs->items[from].run.count) return from;
    for (size_t to = runs->count; to - from > 1;) {
        size_t middle = from + (to - from) / 2;
        if (runs->items[middle].run.first <= row)
            from = middle;
        else
            to = middle;
    }
    return from;
}

static rap_row_ref *put_sources(rap_row_runs rows, const decoded_run_list *runs, rap_row_ref *out) {
    for (size_t i = 0, found = 0; i < rows.count; i++) {
        uint64_t end = rows.items[i].first + rows.items[i].count;
        for (uint64_t row = rows.items[i].first; row < end; row++, out++) {
            found = find_run(runs, found, row);
            *out = runs->items[found].source;
            out->row += (uint32_t)(row - runs->items[found].run.first);
        }
    }
    return out;
}

/* Whether each slice's rows follow those of the one before, so that the units hold them in turn. */
static bool are_in_order(const gatherer *self, const rap_fetched_file *file) {
    uint64_t end = 0;
    for (size_t i = 0; i < file->decoded_count; i++) {
        if (file->slices[i].is_repeat) continue;
        rap_row_runs rows = slice_at(self, &file->slices[i])->rows;
        if (rows.items->first < end) return false;
        end = rows.items[rows.count - 1].first + rows.items[rows.count - 1].count;
    }
    return true;
}

static rap_column order_rows(gatherer *self, const rap_fetched_file *file, size_t row_count) {
    rap_read_unit *units = self->plan->units.items + file->first_unit;
    rap_column *bodies = RAP_NEW_RAW(self->arena, rap_column, file->unit_count);
    for (size_t i = 0; i < file->unit_count; i++) {
        bodies[i] = units[i].body;
        rap_arena_adopt(self->arena, &units[i].values);
    }
    if (are_in_order(self, file))
        return file->unit_count == 1
                   ? bodies[0]
                   : rap_column_concat(self->arena, self->plan->body, bodies, file->unit_count);
    RAP_ARENA(scratch);
    decoded_run_list runs = list_runs(units, file->unit_count, &scratch);
    rap_row_ref *sources = RAP_NEW_RAW(&scratch, rap_row_ref, row_count), *next = sources;
    for (size_t i = 0; i < file->decoded_count; i++)
        if (!file->slices[i].is_repeat)
            next = put_sources(slice_at(self, &file->slices[i])->rows, &runs, next);
    return rap_column_gather(self->arena, self->plan->body, bodies, file->unit_count, sources,
                             row_count);
}

/* ---- Parts ---- */

/* Keeps of each slice the rows that `kept` lists, and notes their numbers. */
static void keep_rows(gatherer *self, const rap_planned_slice *slices, size_t count,
                      const uint32_t *kept, size_t kept_count) {
    uint64_t *numbers = RAP_NEW_RAW(self->arena, uint64_t, kept_count);
    for (size_t i = 0, next = 0; i < count; i++) {
        if (slices[i].is_repeat) continue;
        rap_slice_rows *rows = &self->slices[slices[i].place];
        const rap_row_run *run = slice_at(self, &slices[i])->rows.items;
        size_t first = next;
        for (uint64_t run_start = rows->first;
             next < kept_count && kept[next] < rows->first + rows->count; next++) {
            for (; kept[next] >= run_start + run->count; run++) run_start += run->count;
            numbers[next] = run->first + (kept[next] - run_start);
        }
        *rows = (rap_slice_rows){rows->part, (uint32_t)first, (uint32_t)(next - first),
                                 numbers + first};
    }
}

/* Adds the keys to `body`, which holds the rows of `slices` in turn, and filters it. */
static rap_status add_part(gatherer *self, const rap_column *body, const rap_planned_slice *slices,
                           size_t count) {
    const rap_fetch_request *request = self->plan->request;
    rap_column rows = rap_projection_widen(request, body, self->arena);
    for (uint32_t i = 0, first = 0; i < count; i++) {
        if (slices[i].is_repeat) continue;
        rap_slice_rows *own = &self->slices[slices[i].place];
        *own = (rap_slice_rows){(uint32_t)self->parts.count, first, slices[i].row_count, NULL};
        RAP_TRY(rap_projection_set_key(request, slice_at(self, &slices[i])->key, *own, self->arena,
                                       &rows));
        first += own->count;
    }
    if (request->filter.count) {
        uint32_t *kept = NULL;
        size_t kept_count = 0;
        RAP_TRY(rap_filter_rows(self->arena, &request->filter, &rows, &kept, &kept_count));
        keep_rows(self, slices, count, kept, kept_count);
        if (kept_count < rows.length) rows = rap_column_take(self->arena, &rows, kept, kept_count);
    }
    for (size_t i = 0; i < count; i++)
        if (slices[i].is_repeat) self->slices[slices[i].place] = self->slices[slices[i - 1].place];
    *RAP_PUSH(self->arena, &self->parts) = rows;
    return RAP_OK;
}

/* Adds the plan to its dataset's moving average, and returns that. Racing updates may be lost. */
static float update_page_hit_rate(const rap_fetch_plan *plan) {
    enum { FETCHES_AVERAGED = 64 };
    uint64_t stored = 0, cached = 0;
    for (size_t i = 0; plan->caches.memory && i < plan->units.count; i++) {
        if (plan->units.items[i].record_count) continue;
        stored += plan->units.items[i].stored_size;
        cached += plan->units.items[i].cached_size;
    }
    if (!stored) return 0;
    uint32_t owner = rap_owner_of(rap_bytes_of_text(plan->request->dataset));
    _Atomic float *shared = &plan->caches.page_hit_rates[owner % RAP_PAGE_HIT_RATES];
    float rate = atomic_load_explicit(shared, memory_order_relaxed);
    rate += ((float)cached / (float)stored - rate) / FETCHES_AVERAGED;
    atomic_store_explicit(shared, rate, memory_order_relaxed);
    return rate;
}

/* What getting a file's rows again would take, where a request costs as much as the gap that it
 * would span. While the cache has most pages that is little. If rows were valued at the pages' full
 * cost, those of passing keys would push out the pages that all keys need. */
static uint64_t cost_of(const gatherer *self, const rap_fetched_file *file) {
    enum { MISS_OVER_HIT = 64 };
    if (!self->plan->caches.memory) return 0;
    float page_share = 1 - self->page_hit_rate + self->page_hit_rate / MISS_OVER_HIT;
    uint64_t cost = 0;
    const rap_read_unit *unit = self->plan->units.items + file->first_unit;
    for (size_t i = 0; i < file->unit_count; i++, unit++) {
        uint64_t whole = unit->stored_size + RAP_MAX(unit->reads.count, 1) * file->merge_gap;
        cost += unit->record_count ? whole : (uint64_t)((float)whole * page_share);
    }
    return cost;
}

static rap_status add_decoded(gatherer *self, const rap_fetched_file *file) {
    size_t row_count = 0;
    for (size_t i = 0; i < file->decoded_count; i++)
        if (!file->slices[i].is_repeat) row_count += file->slices[i].row_count;
    rap_column body = order_rows(self, file, row_count);
    uint64_t cost = cost_of(self, file), size = 0;
    for (size_t i = 0, first = 0; i < file->decoded_count; i++) {
        const rap_planned_slice *planned = &file->slices[i];
        if (!planned->is_repeat) {
            size = rap_column_size(&body, first, planned->row_count);
            rap_row_cache_offer(self->plan, file, slice_at(self, planned), &body, first, size,
                                cost * planned->row_count / row_count);
            first += planned->row_count;
        }
        self->size += size;
    }
    return add_part(self, &body, file->slices, file->decoded_count);
}

static rap_status add_cached(gatherer *self, const rap_planned_slice *slices, size_t count) {
    const rap_cached_rows *cached = slices->cached;
    rap_reader reader = rap_reader_of(rap_bytes_of(cached->packed, cached->size));
    rap_column body;
    RAP_TRY(rap_column_unpack(self->arena, self->plan->body, &reader, &body));
    self->size += count * cached->decoded_size;
    return add_part(self, &body, slices, count);
}

static rap_status add_file(gatherer *self, const rap_fetched_file *file) {
    if (file->decoded_count) RAP_TRY(add_decoded(self, file));
    for (size_t first = file->decoded_count, end; first < file->slice_count; first = end) {
        for (end = first + 1; end < file->slice_count && file->slices[end].is_repeat;) end++;
        RAP_TRY(add_cached(self, file->slices + first, end - first));
    }
    return RAP_OK;
}

rap_status rap_fetch_gather(rap_fetch_plan *plan, rap_fetch_reply *out) {
    const rap_fetch_request *request = plan->request;
    gatherer self = {plan, plan->arena,
                     .slices = RAP_NEW(plan->arena, rap_slice_rows, request->slice_count),
                     .page_hit_rate = update_page_hit_rate(plan)};
    for (size_t i = 0; i < plan->files.count; i++) RAP_TRY(add_file(&self, plan->files.items[i]));
    for (size_t i = 0; i < request->slice_count; i++)
        self.size += self.slices[i].count * request->slices[i].key.size;
    out->parts = self.parts.items;
    out->part_count = self.parts.count;
    out->slices = self.slices;
    out->size = self.size;
    return rap_fetch_check_size(request, self.size);
}
