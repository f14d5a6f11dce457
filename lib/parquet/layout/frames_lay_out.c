/* Puts a group's compressed parts in their places, and links each leaf's parts with SKIPs. */
#include "lib/parquet/layout/frames.h"

#include <zstd.h>

#define HEADER_SIZE 29
#define CRC_FIELD_SIZE 6

/* Every page's CRC covers its whole stripe, so their cost grows with the square of the leaves. */
#define MOST_LEAVES_WITH_CRCS 16

typedef struct {
    size_t start;     /* Of the leaf's chunk. */
    size_t open_skip; /* The end of the SKIP whose length is not yet known, or 0. */
    const uint8_t *next_cell;
} leaf_cursor;

typedef struct {
    const rap_frames_group *group;
    leaf_cursor *cursors;
    rap_buffer *out;
} placer;

static bool has_crcs(const rap_frames_group *group) {
    return group->leaf_count <= MOST_LEAVES_WITH_CRCS;
}

static size_t header_size(const rap_frames_group *group) {
    return HEADER_SIZE + (has_crcs(group) ? CRC_FIELD_SIZE : 0);
}

static void open_skip(placer *self, leaf_cursor *cursor) {
    rap_buffer_put_u32(self->out, ZSTD_MAGIC_SKIPPABLE_START);
    rap_buffer_put_u32(self->out, 0);
    cursor->open_skip = self->out->size;
}

static void close_skip(placer *self, const leaf_cursor *cursor, size_t target) {
    if (!cursor->open_skip) return;
    uint32_t length = (uint32_t)(target - cursor->open_skip);
    memcpy(self->out->data + cursor->open_skip - sizeof length, &length, sizeof length);
}

static void put_heads(placer *self, size_t stripe) {
    for (size_t i = 0; i < self->group->leaf_count; i++) {
        const rap_frames_leaf *leaf = self->group->leaves[i];
        leaf_cursor *cursor = &self->cursors[i];
        if (stripe == 0) {
            *cursor = (leaf_cursor){.start = self->out->size, .next_cell = leaf->cell_bytes.data};
            rap_buffer_put_bytes(self->out, leaf->dictionary_page);
        }
        close_skip(self, cursor, self->out->size);
        leaf->chunk->offset_index.pages[stripe].offset =
            (int64_t)(self->group->file_offset + self->out->size);
        rap_buffer_extend(self->out, header_size(self->group));
        rap_buffer_put_bytes(self->out, leaf->pages[stripe].prefix);
        open_skip(self, cursor);
    }
}

static size_t record_size(const rap_frames_group *group, size_t record) {
    size_t size = RAP_FRAMES_CHECKSUM_SIZE;
    for (size_t i = 0; i < group->leaf_count; i++) {
        rap_frames_cell cell = group->leaves[i]->cells[record];
        size += cell.size + (cell.frame_at ? RAP_FRAMES_SKIP_SIZE : 0);
    }
    return size;
}

/* Pads only a record that would otherwise touch one block more than its size needs. */
static void align_record(placer *self, size_t size) {
    size_t block = self->group->alignment;
    if (block == 0) return;
    size_t used = (self->group->file_offset + self->out->size) % block;
    if ((used + size - 1) / block == (size - 1) / block) return;
    memset(rap_buffer_extend(self->out, block - used), 0, block - used);
}

static rap_range put_record(placer *self, size_t record) {
    size_t size = record_size(self->group, record);
    align_record(self, size);
    rap_range range = {self->group->file_offset + self->out->size, size};
    rap_buffer_extend(self->out, RAP_FRAMES_CHECKSUM_SIZE);
    for (size_t i = 0; i < self->group->leaf_count; i++) {
        rap_frames_cell cell = self->group->leaves[i]->cells[record];
        leaf_cursor *cursor = &self->cursors[i];
        if (cell.frame_at) close_skip(self, cursor, self->out->size + cell.frame_at);
        rap_buffer_put(self->out, cursor->next_cell, cell.size);
        cursor->next_cell += cell.size;
        if (cell.frame_at) open_skip(self, cursor);
    }
    return range;
}

static void fill_checksums(const placer *self, const rap_range *ranges) {
    const rap_frames_group *group = self->group;
    uint64_t first_row = group->first_row;
    for (size_t i = 0; i < group->cuts->record_rows.count; i++) {
        uint8_t *record = self->out->data + (ranges[i].offset - group->file_offset);
        uint32_t rows = group->cuts->record_rows.items[i];
        rap_bytes cells = rap_bytes_of(record + RAP_FRAMES_CHECKSUM_SIZE,
                                       ranges[i].size - RAP_FRAMES_CHECKSUM_SIZE);
        uint32_t checksum = rap_frames_checksum(cells, first_row, rows, group->number);
        memcpy(record, &checksum, sizeof checksum);
        first_row += rows;
    }
}

/* Thrift's next field, an i32, with its varint padded to `size` bytes. */
static uint8_t *put_next_i32(uint8_t *at, int32_t value, size_t size) {
    uint32_t zigzag = (uint32_t)value << 1 ^ (uint32_t)(value >> 31);
    *at++ = 1 << 4 | RAP_THRIFT_I32;
    for (; size > 1; size--, zigzag >>= 7) *at++ = (uint8_t)(zigzag | 0x80);
    *at++ = (uint8_t)zigzag;
    return at;
}

static void fill_header(const rap_frames_group *group, uint8_t *at, const rap_frames_leaf *leaf,
                        size_t stripe, size_t page_size) {
    rap_bytes body = rap_bytes_of(at + header_size(group), page_size - header_size(group));
    at = put_next_i32(at, RAP_PARQUET_DATA_PAGE, 1);
    at = put_next_i32(at, (int32_t)leaf->pages[stripe].uncompressed_size, 5);
    at = put_next_i32(at, (int32_t)body.size, 5);
    if (has_crcs(group)) at = put_next_i32(at, rap_parquet_crc(body), 5);
    *at++ = (has_crcs(group) ? 1 : 2) << 4 | RAP_THRIFT_STRUCT;
    at = put_next_i32(at, (int32_t)leaf->pages[stripe].entry_count, 5);
    at = put_next_i32(at, leaf->dictionary_count ? RAP_PARQUET_RLE_DICTIONARY : RAP_PARQUET_PLAIN,
                      1);
    at = put_next_i32(at, RAP_PARQUET_RLE, 1);
    at = put_next_i32(at, RAP_PARQUET_RLE, 1);
    *at++ = RAP_THRIFT_STOP;
    *at = RAP_THRIFT_STOP;
}

/* A page's CRC covers the headers that lie inside it, so they are filled from the last one back. */
static rap_status fill_headers(const placer *self) {
    const rap_frames_group *group = self->group;
    size_t stripe_count = group->cuts->stripe_ends.count;
    int64_t group_end = (int64_t)(group->file_offset + self->out->size);
    for (size_t stripe = stripe_count; stripe-- > 0;) {
        for (size_t i = group->leaf_count; i-- > 0;) {
            const rap_frames_leaf *leaf = group->leaves[i];
            rap_parquet_page_location *page = &leaf->chunk->offset_index.pages[stripe];
            int64_t size = (stripe + 1 < stripe_count ? page[1].offset : group_end) - page->offset;
            if (size > RAP_PARQUET_MAX_PAGE_SIZE)
                return rap_fail(RAP_RESOURCE_EXHAUSTED, "a group needs a page of more than 1 GB");
            page->compressed_page_size = (int32_t)size;
            fill_header(group, self->out->data + (page->offset - group->file_offset), leaf, stripe,
                        size);
            leaf->chunk->metadata.total_uncompressed_size +=
                (int64_t)header_size(group) + leaf->pages[stripe].uncompressed_size;
        }
    }
    return RAP_OK;
}

/* Every chunk ends at the group's end, or pyarrow would fetch the group once for each. */
static void end_chunks(placer *self) {
    for (size_t i = 0; i < self->group->leaf_count; i++) {
        const rap_frames_leaf *leaf = self->group->leaves[i];
        const leaf_cursor *cursor = &self->cursors[i];
        rap_parquet_column_metadata *metadata = &leaf->chunk->metadata;
        close_skip(self, cursor, self->out->size);
        metadata->data_page_offset = leaf->chunk->offset_index.pages[0].offset;
        metadata->total_compressed_size = (int64_t)(self->out->size - cursor->start);
        if (leaf->dictionary_count)
            metadata->dictionary_page_offset = (int64_t)(self->group->file_offset + cursor->start);
    }
}

rap_status rap_frames_lay_out(const rap_frames_group *group, rap_buffer *out, rap_range *ranges) {
    RAP_ARENA(scratch);
    placer self = {group, RAP_NEW(&scratch, leaf_cursor, group->leaf_count), out};
    for (size_t stripe = 0, record = 0; stripe < group->cuts->stripe_ends.count; stripe++) {
        put_heads(&self, stripe);
        for (; record < group->cuts->stripe_ends.items[stripe]; record++)
            ranges[record] = put_record(&self, record);
    }
    end_chunks(&self);
    fill_checksums(&self, ranges);
    return fill_headers(&self);
}
