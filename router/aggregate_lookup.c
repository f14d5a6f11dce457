/* Keys are finished in order, so one set of accumulators serves them all. */
#include "router/lookups.h"

#define PAGE_KEYS 16384

typedef struct {
    rap_lookup lookup;
    rap_walk *walk;
    rap_accumulator **accumulators;
    size_t next_key; /* The one that they are adding up. */

    rap_arena stretch_arena;
    rap_stretch stretch; /* It can last for several pages. */
    size_t next_span;

    rap_arena page_arena;
    size_t page_first_key;
    RAP_VECTOR(rap_column) page_rows; /* Of one row each. */
} aggregate_lookup;

static void close_lookup(void *lookup) {
    aggregate_lookup *self = lookup;
    rap_arena_free(&self->stretch_arena);
    rap_arena_free(&self->page_arena);
}

/* A key that its columns cannot hold is shown as nulls. */
static rap_status set_key_columns(aggregate_lookup *self, rap_column *columns) {
    const rap_binding *binding = &self->walk->binding;
    rap_bytes key = binding->keys[self->next_key];
    rap_reader reader = rap_reader_of(key);
    for (size_t i = 0; i < binding->key_path_count; i++) {
        const rap_field *field = &binding->output->children[i];
        rap_value value = RAP_NULL_VALUE;
        if (key.size) RAP_TRY(rap_key_read(&reader, field, &self->page_arena, &value));
        columns[i] = rap_column_constant(&self->page_arena, field, value, 1);
    }
    return RAP_OK;
}

static rap_status finish_key(aggregate_lookup *self) {
    const rap_binding *binding = &self->walk->binding;
    const rap_field *output = binding->output;
    rap_column *columns = RAP_NEW(&self->page_arena, rap_column, output->child_count);
    RAP_TRY(set_key_columns(self, columns));
    for (size_t i = 0, at = binding->key_path_count; i < binding->aggregate_count; i++, at++) {
        RAP_TRY(rap_accumulator_result(self->accumulators[i], &self->page_arena,
                                       &output->children[at], &columns[at]));
        rap_accumulator_reset(self->accumulators[i]);
    }
    *RAP_PUSH(&self->page_arena, &self->page_rows) =
        (rap_column){.field = output, .length = 1, .children = columns};
    self->next_key++;
    return RAP_OK;
}

static rap_status add_states(aggregate_lookup *self, rap_bytes states) {
    const rap_binding *binding = &self->walk->binding;
    rap_reader reader = rap_reader_of(states);
    for (size_t i = 0; i < binding->aggregate_count; i++) {
        const rap_field *type = binding->aggregates[i].path.field;
        RAP_TRY(
            rap_accumulator_merge(self->accumulators[i], type ? type : &rap_type_null, &reader));
    }
    return RAP_OK;
}

static rap_status add_rows(aggregate_lookup *self, const rap_column *part, const rap_span *span,
                           rap_arena *scratch) {
    const rap_binding *binding = &self->walk->binding;
    rap_column rows = rap_column_slice(scratch, part, span->first, span->count);
    for (size_t i = 0; i < binding->aggregate_count; i++) {
        const rap_aggregate *aggregate = &binding->aggregates[i];
        const rap_column *input =
            aggregate->column ? rap_path_column(&aggregate->path, &rows) : NULL;
        RAP_TRY(rap_accumulator_add(self->accumulators[i], input, NULL, rows.length));
    }
    return RAP_OK;
}

static rap_status next_stretch(aggregate_lookup *self) {
    RAP_ARENA(scratch);
    rap_position frontier = rap_position_copy(&scratch, self->stretch.frontier);
    rap_arena_reset(&self->stretch_arena);
    self->next_span = 0;
    return rap_walk_next(self->walk, (rap_position){0},
                         rap_position_copy(&self->stretch_arena, frontier), RAP_WALK_BATCH_ROWS,
                         &self->stretch_arena, &self->stretch);
}

/* Adds a span to the current key, or finishes that key, or else fetches more. */
static rap_status advance(aggregate_lookup *self) {
    const rap_stretch *stretch = &self->stretch;
    if (self->next_span == stretch->span_count)
        return stretch->is_complete ||
                       self->next_key < rap_position_batch_index(stretch->frontier.key)
                   ? finish_key(self)
                   : next_stretch(self);
    const rap_span *span = &stretch->spans[self->next_span];
    if (self->next_key < rap_position_batch_index(span->located->start.key))
        return finish_key(self);
    self->next_span++;
    if (span->located->kind == RAP_LOCATED_STATES) return add_states(self, span->located->states);
    return span->count ? add_rows(self, &stretch->parts[span->part], span, &self->stretch_arena)
                       : RAP_OK;
}

static rap_status next(rap_lookup *lookup, rap_page *page) {
    aggregate_lookup *self = (aggregate_lookup *)lookup;
    const rap_binding *binding = &self->walk->binding;
    rap_arena_reset(&self->page_arena);
    memset(&self->page_rows, 0, sizeof self->page_rows);
    self->page_first_key = self->next_key;
    while (self->next_key < binding->query->key_count && self->page_rows.count < PAGE_KEYS &&
           rap_arena_size(&self->page_arena) < RAP_WALK_BYTES) {
        RAP_TRY(advance(self));
    }

    *page = (rap_page){.has_more = self->next_key < binding->query->key_count};
    page->is_last = !page->has_more;
    page->rows = self->page_rows.count == 1
                     ? self->page_rows.items[0]
                     : rap_column_concat(&self->page_arena, binding->output, self->page_rows.items,
                                         self->page_rows.count);
    rap_walk_describe(self->walk, page);
    page->has_total = false;
    return RAP_OK;
}

static const char *cursor(rap_lookup *lookup, size_t row_count, rap_arena *arena) {
    aggregate_lookup *self = (aggregate_lookup *)lookup;
    rap_bytes key = rap_position_batch_key(arena, (uint32_t)(self->page_first_key + row_count));
    return rap_walk_cursor(self->walk, (rap_position){.key = key}, arena);
}

rap_lookup *rap_aggregate_lookup_new(rap_walk *walk, rap_position first, rap_arena *arena) {
    const rap_binding *binding = &walk->binding;
    aggregate_lookup *self = RAP_NEW(arena, aggregate_lookup, 1);
    *self = (aggregate_lookup){
        .lookup = {next, cursor},
        .walk = walk,
        .accumulators = RAP_NEW(arena, rap_accumulator *, binding->aggregate_count),
        .next_key = rap_position_batch_index(first.key),
        .stretch.frontier.key = first.key,
    };
    for (size_t i = 0; i < binding->aggregate_count; i++) {
        const rap_aggregate *aggregate = &binding->aggregates[i];
        self->accumulators[i] =
            rap_accumulator_new(arena, aggregate->function, aggregate->path.field);
    }
    rap_arena_defer(arena, close_lookup, self);
    return &self->lookup;
}
