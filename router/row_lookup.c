/* A page is the first N rows from a position. Entries overlap in the order column, so it is found
 * as a running top N: stretches are added until N rows lie before the frontier. Rows past the Nth
 * are let go, and found again by the next page. That bounds memory however many files overlap. */
#include "lib/rows/cast.h"
#include "router/lookups.h"
#include "router/ranking.h"

/* Rows that were let go must be fetched again, so pages grow up to this while many are. */
#define MAX_PAGE_ROWS ((size_t)1 << 19)

typedef struct {
    rap_lookup lookup;
    rap_walk *walk;
    rap_ranking ranking; /* Holds the latest page. */
    rap_arena position_arena;
    rap_position first_row; /* Of the next page. */
    uint64_t rows_left;
    size_t page_rows;
    uint64_t rows_seen;    /* For the latest page. */
    bool is_memory_bound;  /* Whether `page_rows` was cut to fit. */
    size_t compacted_size; /* Of the ranking's arena, after its latest compaction. */
} row_lookup;

static void close_lookup(void *lookup) {
    row_lookup *self = lookup;
    rap_ranking_clear(&self->ranking);
    rap_arena_free(&self->position_arena);
}

/* Shortens this page and later ones if the rows so far take too much memory. Returns whether that
 * left rows out. */
static bool fit_in_memory(row_lookup *self, size_t *wanted) {
    rap_ranking *ranking = &self->ranking;
    if (rap_arena_size(&ranking->arena) < self->compacted_size + RAP_WALK_BYTES / 2) return false;
    size_t size = rap_ranking_compact(ranking);
    self->compacted_size = rap_arena_size(&ranking->arena);
    if (size <= RAP_WALK_BYTES || ranking->count == 1) return false;
    size_t count = (size_t)((double)ranking->count * (double)RAP_WALK_BYTES / (double)size);
    self->is_memory_bound = true;
    ranking->count = self->page_rows = *wanted = RAP_MAX(count, 1);
    return true;
}

/* Leaves the page's rows in the ranking. */
static rap_status rank_page(row_lookup *self, size_t wanted, bool *has_more) {
    rap_ranking *ranking = &self->ranking;
    RAP_ARENA(frontier_arena);
    rap_position frontier = {0};
    size_t settled = 0;
    *has_more = false;

    /* A stretch falls short when a filter passes less than was guessed, so each asks for more. */
    for (uint64_t boost = 1; settled < wanted; boost = RAP_MIN(boost * 8, RAP_WALK_BATCH_ROWS)) {
        rap_stretch stretch;
        RAP_TRY(rap_walk_next(self->walk, self->first_row, frontier, (wanted - settled) * boost,
                              &ranking->arena, &stretch));
        self->rows_seen += stretch.row_count;
        *has_more |= rap_ranking_add(ranking, &stretch, self->first_row, wanted);
        if (stretch.is_complete) return RAP_OK;
        settled = rap_ranking_count_before(ranking, stretch.frontier);
        if (settled == wanted) break;

        rap_arena_reset(&frontier_arena);
        frontier = rap_position_copy(&frontier_arena, stretch.frontier);
        *has_more |= fit_in_memory(self, &wanted);
    }
    *has_more = true;
    return RAP_OK;
}

static const uint32_t *list_key_indexes(rap_ranking *ranking) {
    uint32_t *indexes = RAP_NEW_RAW(&ranking->arena, uint32_t, ranking->count);
    for (size_t i = 0; i < ranking->count; i++) {
        indexes[i] = rap_position_batch_index(ranking->rows[i].origin->key);
    }
    return indexes;
}

static rap_status next(rap_lookup *lookup, rap_page *page) {
    row_lookup *self = (row_lookup *)lookup;
    const rap_binding *binding = &self->walk->binding;
    rap_ranking *ranking = &self->ranking;
    if (ranking->count) {
        rap_arena_reset(&self->position_arena);
        self->first_row =
            rap_ranking_position_after(ranking, ranking->count - 1, &self->position_arena);
    }
    rap_ranking_clear(ranking);
    self->compacted_size = 0;
    self->rows_seen = 0;

    *page = (rap_page){0};
    RAP_TRY(rank_page(self, RAP_MIN(self->page_rows, self->rows_left), &page->has_more));
    if (self->rows_seen > 2 * self->page_rows && !self->is_memory_bound) {
        self->page_rows = RAP_MIN(4 * self->page_rows, MAX_PAGE_ROWS);
    }
    self->rows_left -= ranking->count;
    page->is_last = !page->has_more || !self->rows_left;
    rap_walk_describe(self->walk, page);
    if (binding->query->kind == RAP_QUERY_KEYS) page->key_indexes = list_key_indexes(ranking);
    page->rows = rap_ranking_rows(ranking, ranking->count);
    if (page->rows.field == binding->output) return RAP_OK;
    return rap_column_cast(&ranking->arena, &page->rows, binding->output, &page->rows);
}

static const char *cursor(rap_lookup *lookup, size_t row_count, rap_arena *arena) {
    row_lookup *self = (row_lookup *)lookup;
    return rap_walk_cursor(self->walk,
                           rap_ranking_position_after(&self->ranking, row_count - 1, arena), arena);
}

rap_lookup *rap_row_lookup_new(rap_walk *walk, rap_position first, rap_arena *arena) {
    const rap_query *query = walk->binding.query;
    row_lookup *self = RAP_NEW(arena, row_lookup, 1);
    *self = (row_lookup){
        .lookup = {next, cursor},
        .walk = walk,
        .ranking.binding = &walk->binding,
        .first_row = first,
        .rows_left = query->limit ? query->limit : UINT64_MAX,
        .page_rows = rap_walk_most_rows(query),
    };
    rap_arena_defer(arena, close_lookup, self);
    return &self->lookup;
}
