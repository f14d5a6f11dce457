/* A scan has one lane for each run of positions that it reads: the whole fragment, or a range of
 * keys in each bucket. Lanes run dry at about the same time, so when one does, all that are low are
 * refilled in the same round of reads. The first round takes one block a lane, since a range with a
 * limit may need no more, and later rounds take more. */
#include "lib/base/vector.h"
#include "lib/index/block_index.h"
#include "lib/index/fragment.h"

enum { MIN_READ_AHEAD = 4, READ_AHEAD_OF_ALL_LANES = 256 };

/* A block, shared by the neighbouring lanes that read it in the same round. */
typedef struct {
    size_t holders;
    size_t number;
    rap_block_read read; /* Owns its bytes until it is opened. */
    rap_buffer plain;
    RAP_VECTOR(rap_chunk) chunks;
    bool is_open;
} held_block;

typedef struct {
    rap_chunk_cursor cursor;
    struct scan *scan;
    rap_bytes from; /* Positions. No bytes is open. */
    rap_bytes to;
    size_t first; /* The blocks that are not yet read. */
    size_t end;
    held_block **queue; /* The first is the one being walked. */
    size_t queued;
    size_t chunks_walked;
} lane;

typedef struct scan {
    const rap_fragment *fragment;
    const rap_context *context;
    bool descending;
    bool is_planned;
    lane *lanes;
    size_t lane_count;
    size_t read_ahead;
    size_t max_read_ahead;
} scan;

static void release_block(held_block *block) {
    if (--block->holders > 0) return;
    free((void *)block->read.stored.data);
    rap_buffer_free(&block->plain);
    free(block->chunks.items);
    free(block);
}

static void free_scan(void *object) {
    scan *self = object;
    for (lane *each = self->lanes; each < self->lanes + self->lane_count; each++)
        for (size_t i = 0; i < each->queued; i++) release_block(each->queue[i]);
}

static rap_status plan_lanes(scan *self) {
    rap_block_index *index = self->fragment->index;
    for (lane *each = self->lanes; each < self->lanes + self->lane_count; each++) {
        size_t unused;
        each->end = rap_block_index_count(index);
        if (each->from.size)
            RAP_TRY(rap_block_index_find(index, self->context, each->from, &each->first, &unused));
        if (each->to.size)
            RAP_TRY(rap_block_index_find(index, self->context, each->to, &unused, &each->end));
    }
    self->is_planned = true;
    return RAP_OK;
}

typedef RAP_VECTOR(held_block *) block_list;

static void top_up(lane *self, rap_arena *arena, block_list *wanted) {
    while (self->queued < self->scan->read_ahead && self->first < self->end) {
        size_t number = self->scan->descending ? --self->end : self->first++;
        held_block *block = wanted->count ? wanted->items[wanted->count - 1] : NULL;
        if (!block || block->number != number) {
            block = rap_allocate_zeroed(1, sizeof *block);
            block->number = number;
            *RAP_PUSH(arena, wanted) = block;
        }
        block->holders++;
        self->queue[self->queued++] = block;
    }
}

static rap_status refill(scan *self) {
    RAP_TRY(rap_context_check(self->context));
    if (!self->is_planned) RAP_TRY(plan_lanes(self));
    RAP_ARENA(round);
    block_list wanted = {0};
    for (size_t i = 0; i < self->lane_count; i++) top_up(&self->lanes[i], &round, &wanted);
    self->read_ahead = RAP_MIN(self->read_ahead * 2, self->max_read_ahead);

    rap_block_read *reads = RAP_NEW(&round, rap_block_read, wanted.count);
    for (size_t i = 0; i < wanted.count; i++)
        RAP_TRY(rap_block_index_locate(self->fragment->index, self->context,
                                       wanted.items[i]->number, &reads[i]));
    RAP_TRY(rap_part_read_blocks(self->context, reads, wanted.count, &round));
    for (size_t i = 0; i < wanted.count; i++) {
        rap_bytes stored = reads[i].stored;
        reads[i].stored.data = memcpy(rap_allocate(stored.size), stored.data, stored.size);
        wanted.items[i]->read = reads[i];
    }
    return RAP_OK;
}

static rap_status open_block(held_block *block) {
    RAP_TRY(rap_block_read_open(&block->read, &block->plain));
    free((void *)block->read.stored.data);
    block->read.stored = (rap_bytes){0};
    block->is_open = true;
    rap_reader reader = rap_reader_of(rap_buffer_bytes(&block->plain));
    for (rap_chunk chunk; rap_block_next(&reader, &chunk);) *RAP_PUSH(NULL, &block->chunks) = chunk;
    return reader.failed ? rap_part_fail_malformed(block->read.file, "a block is malformed")
                         : RAP_OK;
}

/* Finds the first block's next chunk that belongs to the lane. */
static bool next_in_block(lane *self, rap_chunk *out) {
    const held_block *block = self->queue[0];
    while (self->chunks_walked < block->chunks.count) {
        size_t at = self->chunks_walked++;
        *out = block->chunks.items[self->scan->descending ? block->chunks.count - 1 - at : at];
        rap_bytes position = rap_position_of_stored(out);
        bool is_before = rap_bytes_compare(position, self->from) < 0;
        bool is_after = self->to.size && rap_bytes_compare(position, self->to) >= 0;
        if (!is_before && !is_after) return true;
        if (self->scan->descending ? is_before : is_after) break;
    }
    return false;
}

static rap_status next_in_lane(rap_chunk_cursor *cursor, rap_chunk *out) {
    lane *self = (lane *)cursor;
    for (;;) {
        if (!self->queued && (!self->scan->is_planned || self->first < self->end))
            RAP_TRY(refill(self->scan));
        if (!self->queued) break;
        if (!self->queue[0]->is_open) RAP_TRY(open_block(self->queue[0]));
        if (next_in_block(self, out)) return RAP_OK;
        release_block(self->queue[0]);
        memmove(self->queue, self->queue + 1, --self->queued * sizeof *self->queue);
        self->chunks_walked = 0;
    }
    *out = (rap_chunk){0};
    return RAP_OK;
}

static scan *new_scan(const rap_fragment *fragment, const rap_context *context, size_t lane_count,
                      size_t scan_count, rap_arena *arena) {
    scan *self = RAP_NEW(arena, scan, 1);
    *self = (scan){
        .fragment = fragment,
        .context = context,
        .lanes = RAP_NEW(arena, lane, lane_count),
        .lane_count = lane_count,
        .read_ahead = 1,
        .max_read_ahead =
            RAP_MAX(MIN_READ_AHEAD, READ_AHEAD_OF_ALL_LANES / RAP_MAX(lane_count * scan_count, 1)),
    };
    for (size_t i = 0; i < lane_count; i++)
        self->lanes[i] = (lane){.cursor = {next_in_lane},
                                .scan = self,
                                .queue = RAP_NEW(arena, held_block *, self->max_read_ahead)};
    rap_arena_defer(arena, free_scan, self);
    return self;
}

rap_chunk_cursor *rap_fragment_scan(const rap_fragment *fragment, const rap_context *context,
                                    size_t scan_count, rap_arena *arena) {
    return &new_scan(fragment, context, 1, scan_count, arena)->lanes[0].cursor;
}

size_t rap_fragment_scan_block(const rap_chunk_cursor *cursor) {
    return ((const lane *)cursor)->queue[0]->number;
}

/* Past the last bucket there is no position, which leaves a bound open. */
static rap_bytes position_in(rap_arena *arena, uint32_t bucket, rap_bytes key) {
    if (bucket == RAP_BUCKET_COUNT) return (rap_bytes){0};
    RAP_BUFFER(position);
    rap_position_put(&position, bucket, key);
    return rap_arena_copy(arena, rap_buffer_bytes(&position));
}

rap_chunk_cursor *rap_fragment_scan_range(const rap_fragment *fragment, const rap_context *context,
                                          rap_buckets buckets, rap_key_range range,
                                          rap_arena *arena) {
    size_t count = buckets.end - buckets.first;
    scan *self = new_scan(fragment, context, count, 1, arena);
    self->descending = range.descending;
    rap_chunk_cursor **cursors = RAP_NEW(arena, rap_chunk_cursor *, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t bucket = buckets.first + i;
        self->lanes[i].from = position_in(arena, bucket, range.from);
        self->lanes[i].to = position_in(arena, range.to.size ? bucket : bucket + 1, range.to);
        cursors[i] = &self->lanes[i].cursor;
    }
    return &rap_chunk_merge_new(arena, cursors, count,
                                range.descending ? RAP_BY_KEY_DESCENDING : RAP_BY_KEY)
                ->cursor;
}
