#include "fetcher/plan.h"
#include "fetcher/row_cache.h"

#include "lib/store/local_copy.h"

enum { UNIT_SIZE_PER_GROUP = 2 << 20, LEAST_SIZE_FOR_A_CORE = 256 << 10 };

rap_status rap_fetched_file_blame(rap_status status, const rap_fetched_file *file) {
    rap_code code = rap_status_code(status);
    if (!status || code == RAP_OVER_BUDGET || code == RAP_WOULD_BLOCK) return status;
    if (code == RAP_OUT_OF_RANGE) status = rap_status_with_code(status, RAP_DATA_LOSS);
    RAP_ARENA(arena);
    return rap_status_prefix(status, "%s", rap_url_display(&arena, file->object.url));
}

static rap_status count_rows(const rap_slice *slice, size_t *total) {
    uint64_t next = 0, file_rows = slice->file->file.row_count;
    for (size_t i = 0; i < slice->rows.count; i++) {
        rap_row_run run = slice->rows.items[i];
        if (run.first < next || run.first > file_rows || run.count == 0 ||
            run.count > file_rows - run.first) {
            return rap_fail(RAP_DATA_LOSS, "the index names rows that are not in %s",
                            slice->file->file.path);
        }
        if (run.count > RAP_FETCH_MAX_ROWS - *total) {
            return rap_fail(RAP_TOO_LARGE, "too many rows were asked for at once");
        }
        next = run.first + run.count;
        *total += run.count;
    }
    return RAP_OK;
}

static int compare_slices(const void *a, const void *b) {
    const rap_planned_slice *left = a, *right = b;
    if (left->file_id != right->file_id) return RAP_COMPARE(left->file_id, right->file_id);
    if (!left->cached != !right->cached) return left->cached ? 1 : -1;
    if (left->first_row != right->first_row) return RAP_COMPARE(left->first_row, right->first_row);
    if (left->row_count != right->row_count) return RAP_COMPARE(left->row_count, right->row_count);
    return RAP_COMPARE(left->place, right->place);
}

static rap_row_runs unite_rows(rap_fetch_plan *self, const rap_planned_slice *places,
                               size_t count) {
    const rap_slice *slices = self->request->slices;
    if (count == 1) return slices[places[0].place].rows;
    rap_row_run_list all = {0};
    for (size_t i = 0; i < count; i++) {
        if (places[i].is_repeat) continue;
        rap_row_runs rows = slices[places[i].place].rows;
        for (size_t j = 0; j < rows.count; j++) *RAP_PUSH(self->arena, &all) = rows.items[j];
    }
    rap_row_runs_normalize(&all);
    return rap_row_runs_of(&all);
}

static int compare_records(const void *a, const void *b) {
    const rap_layout_record *left = a, *right = b;
    return RAP_COMPARE(left->first_row, right->first_row);
}

/* Slices that disagree about the number of groups give no records, which planning then refuses. */
static rap_records unite_records(rap_fetch_plan *self, const rap_planned_slice *places,
                                 size_t count) {
    rap_records first = self->request->slices[places[0].place].records;
    if (count == 1) return first;
    RAP_VECTOR(rap_layout_record) all = {0};
    for (size_t i = 0; i < count; i++) {
        rap_records records = self->request->slices[places[i].place].records;
        if (records.group_count != first.group_count) return (rap_records){0};
        for (size_t j = 0; j < records.count; j++) *RAP_PUSH(self->arena, &all) = records.items[j];
    }
    rap_sort(all.items, all.count, sizeof *all.items, compare_records);
    size_t distinct = 0;
    for (size_t i = 0; i < all.count; i++) {
        if (distinct && all.items[distinct - 1].first_row == all.items[i].first_row) continue;
        all.items[distinct++] = all.items[i];
    }
    return (rap_records){all.items, distinct, first.group_count};
}

static uint64_t middle_row(const rap_read_unit *unit) {
    uint64_t before = unit->row_count / 2;
    const rap_row_run *run = unit->rows.items;
    for (; before >= run->count; run++) before -= run->count;
    return run->first + before;
}

static uint64_t size_with_gaps(const rap_read_unit *unit) {
    return unit->stored_size + unit->gap_size;
}

/* Records share no bytes, so halving a unit of them costs only one more read for each group. Its
 * parts then land on several connections, and are decoded on several cores as they do. A local read
 * costs next to nothing, so a fetch of one file makes a unit for each core. */
static uint64_t largest_size(const rap_fetch_plan *self, const rap_read_unit *unit) {
    for (size_t place = 0; place < rap_read_unit_leaf_count(unit); place++)
        if (unit->leaves[place].page_count) return RAP_FETCH_UNIT_SIZE;
    uint64_t size = 0;
    for (uint32_t group = 0; group < unit->file->layout.group_count; group++)
        if (unit->groups[group]) size += UNIT_SIZE_PER_GROUP;
    const rap_fetched_file *file = unit->file;
    uint64_t share = size_with_gaps(unit) / self->context->runtime->cores * 3 / 2;
    if (file->is_local && file->slice_count == self->request->slice_count)
        size = RAP_MIN(size, RAP_MAX(share, LEAST_SIZE_FOR_A_CORE));
    return RAP_MIN(size, RAP_FETCH_UNIT_SIZE);
}

/* Halves a large unit for as long as the halves do not mostly need the same bytes. */
static rap_status add_unit(rap_fetch_plan *self, const rap_read_unit *whole, uint64_t largest) {
    if (size_with_gaps(whole) > largest && whole->row_count > 1) {
        uint64_t bounds[] = {0, middle_row(whole), UINT64_MAX};
        rap_records records = {whole->records, whole->record_count,
                               whole->file->layout.group_count};
        rap_read_unit halves[2];
        for (size_t i = 0; i < 2; i++) {
            rap_row_runs rows =
                rap_row_runs_clip(self->arena, whole->rows, bounds[i], bounds[i + 1]);
            RAP_TRY(rap_read_unit_plan(whole->file, rows, records, self->arena, &halves[i]));
        }
        if (size_with_gaps(&halves[0]) + size_with_gaps(&halves[1]) <=
            size_with_gaps(whole) / 2 * 3) {
            RAP_TRY(add_unit(self, &halves[0], largest));
            return add_unit(self, &halves[1], largest);
        }
    }
    *RAP_PUSH(self->arena, &self->units) = *whole;
    return RAP_OK;
}

/* A store's gap is for requests that overlap. One thread sends them all, so past a few dozen each
 * costs a round its whole time. */
static uint64_t choose_merge_gap(const rap_fetch_plan *self, const rap_fetched_file *file,
                                 size_t run_count) {
    enum { FEW_RUNS = 64, CROWDED_REQUEST_COST = 4, WIDEST_GAP = 256 << 10 };
    uint64_t gap = rap_store_merge_gap(self->context, file->object.url);
    if (file->is_local || run_count <= FEW_RUNS) return gap;
    return RAP_MAX(gap, RAP_MIN(gap * CROWDED_REQUEST_COST, WIDEST_GAP));
}

static rap_status plan_units(rap_fetch_plan *self, rap_fetched_file *file,
                             const rap_projection **latest) {
    if (!*latest || !rap_projection_fits(*latest, file->record))
        RAP_TRY(rap_projection_find(self->caches.plans, self->request, self->body,
                                    self->body_digest, file->record, self->arena, latest));
    file->projection = *latest;
    RAP_TRY(rap_layout_open(file->record->layout, self->arena, &file->layout));
    rap_row_runs rows = unite_rows(self, file->slices, file->decoded_count);
    file->merge_gap = choose_merge_gap(self, file, rows.count);
    rap_read_unit whole;
    RAP_TRY(rap_read_unit_plan(file, rows, unite_records(self, file->slices, file->decoded_count),
                               self->arena, &whole));
    self->row_count += whole.row_count;
    file->first_unit = self->units.count;
    RAP_TRY(add_unit(self, &whole, largest_size(self, &whole)));
    file->unit_count = self->units.count - file->first_unit;
    for (size_t i = file->first_unit; i < self->units.count; i++)
        rap_read_unit_consult(&self->units.items[i], self->caches.memory, self->arena);
    return RAP_OK;
}

static bool have_same_rows(const rap_slice *a, const rap_slice *b) {
    return a->rows.count == b->rows.count &&
           memcmp(a->rows.items, b->rows.items, a->rows.count * sizeof *a->rows.items) == 0;
}

/* Finds the slices that repeat another or are cached, and puts the cached ones last. */
static void consult_rows(rap_fetch_plan *self, rap_fetched_file *file, rap_planned_slice *slices) {
    const rap_slice *all = self->request->slices;
    for (size_t i = 0; i < file->slice_count; i++) {
        rap_planned_slice *own = &slices[i];
        own->is_repeat = i && have_same_rows(&all[own->place], &all[own[-1].place]);
        own->cached =
            own->is_repeat ? own[-1].cached : rap_row_cache_get(self, file, &all[own->place]);
        if (!own->cached) file->decoded_count++;
        if (own->cached && !own->is_repeat) self->cached_size += own->cached->decoded_size;
    }
    if (file->decoded_count && file->decoded_count < file->slice_count)
        rap_sort(slices, file->slice_count, sizeof *slices, compare_slices);
}

static rap_fetched_file *add_file(rap_fetch_plan *self, rap_planned_slice *slices, size_t count) {
    const rap_fetch_request *request = self->request;
    const rap_file_record *record = request->slices[slices->place].file;
    const char *url = rap_file_url(self->arena, request->root, &record->file);
    rap_fetched_file *file = RAP_NEW_RAW(self->arena, rap_fetched_file, 1);
    *file = (rap_fetched_file){
        .record = record,
        .object = {.url = url,
                   .size = record->file.size,
                   .identity = record->file.identity,
                   .fingerprint = rap_file_fingerprint(record, request->by)},
        .is_local = rap_url_is_local(url),
        .slices = slices,
        .slice_count = count,
    };
    if (self->caches.memory) {
        rap_bytes identity = rap_bytes_of_text(record->file.identity);
        if (file->is_local) file->copy_state = rap_local_copy_state(self->context, &file->object);
        uint64_t seed =
            XXH3_64bits_withSeed(identity.data, identity.size, record->file.id ^ file->copy_state);
        file->hash = XXH3_128bits_withSeed(url, strlen(url), seed);
    }
    consult_rows(self, file, slices);
    return *RAP_PUSH(self->arena, &self->files) = file;
}

rap_status rap_fetch_plan_build(rap_fetch_plan *self) {
    const rap_fetch_request *request = self->request;
    self->body = rap_projection_body(request, self->arena, &self->body_digest);
    rap_planned_slice *slices = RAP_NEW_RAW(self->arena, rap_planned_slice, request->slice_count);
    size_t count = 0, row_count = 0;
    for (uint32_t i = 0; i < request->slice_count; i++) {
        const rap_slice *slice = &request->slices[i];
        size_t before = row_count;
        RAP_TRY(count_rows(slice, &row_count));
        if (row_count == before) continue;
        slices[count++] =
            (rap_planned_slice){i, (uint32_t)(row_count - before), slice->file->file.id,
                                .first_row = slice->rows.items->first};
    }
    rap_sort(slices, count, sizeof *slices, compare_slices);

    const rap_projection *latest = NULL;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && slices[end].file_id == slices[first].file_id) end++;
        rap_fetched_file *file = add_file(self, slices + first, end - first);
        if (file->decoded_count)
            RAP_TRY(rap_fetched_file_blame(plan_units(self, file, &latest), file));
        else if (file->is_local)
            *RAP_PUSH(self->arena, &self->units) = (rap_read_unit){.file = file};
    }
    return RAP_OK;
}

void rap_fetch_plan_free(rap_fetch_plan *plan) {
    for (size_t i = 0; i < plan->units.count; i++) {
        rap_arena_free(&plan->units.items[i].held);
        rap_arena_free(&plan->units.items[i].values);
    }
}
