/* block_index.h draws the format. */
#include "lib/index/fragment_writer.h"

#include "lib/base/vector.h"
#include "lib/index/block_index.h"
#include "lib/index/entry.h"
#include "lib/index/key.h"

/* A block ends with the key that fills it. It ends inside a key only when a chunk is full. */
enum { BLOCK_SIZE = 32 << 10, CHUNK_SIZE = 128 << 10 };

typedef struct {
    rap_block_location location; /* Its offset is in the block writer's `stored`. */
    rap_bytes first;             /* Positions. */
    rap_bytes last;
} finished_block;

struct rap_block_writer {
    rap_buffer position; /* Of the last entry, or empty. */
    uint32_t ordinal;    /* Of the last entry. */
    rap_buffer entries;  /* The open chunk. */
    rap_buffer plain;    /* The open block. */
    rap_buffer next_position;

    rap_buffer stored;
    rap_arena arena;
    RAP_VECTOR(finished_block) finished;
    uint64_t entry_count;
    uint64_t ordinal_end;
    const char *fault;
};

rap_block_writer *rap_block_writer_new(void) {
    return rap_allocate_zeroed(1, sizeof(rap_block_writer));
}

void rap_block_writer_free(rap_block_writer *blocks) {
    if (!blocks) return;
    rap_buffer_free(&blocks->position);
    rap_buffer_free(&blocks->entries);
    rap_buffer_free(&blocks->plain);
    rap_buffer_free(&blocks->next_position);
    rap_buffer_free(&blocks->stored);
    rap_arena_free(&blocks->arena);
    free(blocks->finished.items);
    free(blocks);
}

size_t rap_block_writer_size(const rap_block_writer *blocks) {
    return blocks->stored.size;
}

static void end_chunk(rap_block_writer *blocks) {
    if (!blocks->entries.size) return;
    rap_buffer_put_sized(&blocks->plain, rap_buffer_bytes(&blocks->position));
    rap_buffer_put_sized(&blocks->plain, rap_buffer_bytes(&blocks->entries));
    blocks->entries.size = 0;
}

static void end_block(rap_block_writer *blocks) {
    end_chunk(blocks);
    if (!blocks->plain.size) return;
    rap_reader reader = rap_reader_of(rap_buffer_bytes(&blocks->plain));
    finished_block block = {
        .location = rap_block_compress(&blocks->stored, rap_buffer_bytes(&blocks->plain)),
        .first = rap_arena_copy(&blocks->arena, rap_reader_sized(&reader)),
        .last = rap_arena_copy(&blocks->arena, rap_buffer_bytes(&blocks->position)),
    };
    *RAP_PUSH(NULL, &blocks->finished) = block;
    blocks->plain.size = 0;
}

static void start_key(rap_block_writer *blocks, rap_bytes key) {
    end_chunk(blocks);
    if (blocks->plain.size >= BLOCK_SIZE) end_block(blocks);
    rap_buffer next = blocks->next_position;
    next.size = 0;
    rap_position_put(&next, rap_key_bucket(key), key);
    if (rap_bytes_compare(rap_buffer_bytes(&next), rap_buffer_bytes(&blocks->position)) < 0)
        blocks->fault = "its keys are out of order";
    if (key.size == 0 || key.size > RAP_KEY_MAX_SIZE) blocks->fault = "a key is empty or too long";
    blocks->next_position = blocks->position;
    blocks->position = next;
}

void rap_block_writer_add(rap_block_writer *blocks, rap_bytes key, uint32_t ordinal,
                          rap_bytes entry) {
    bool same_key = blocks->position.size == key.size + 1 &&
                    rap_bytes_equal(rap_bytes_of(blocks->position.data + 1, key.size), key);
    if (!same_key) start_key(blocks, key);
    if (blocks->entries.size >= CHUNK_SIZE) end_block(blocks);
    if (same_key && ordinal < blocks->ordinal) blocks->fault = "a key's files are out of order";
    if (entry.size > RAP_ENTRY_MAX_SIZE) blocks->fault = "an entry is over 64 MB";

    rap_buffer_put_varint(&blocks->entries, ordinal - (blocks->entries.size ? blocks->ordinal : 0));
    rap_buffer_put_sized(&blocks->entries, entry);
    blocks->ordinal = ordinal;
    blocks->ordinal_end = RAP_MAX(blocks->ordinal_end, (uint64_t)ordinal + 1);
    blocks->entry_count++;
}

struct rap_fragment_writer {
    rap_part_writer part;
    rap_buffer last_position;
    rap_buffer page;       /* The open page. */
    rap_buffer page_fence; /* That of its first block. */
    rap_buffer full_pages;
    uint64_t block_count;
    uint64_t entry_count;
    uint64_t ordinal_end;
};

rap_fragment_writer *rap_fragment_writer_new(rap_sink sink) {
    rap_fragment_writer *writer = rap_allocate_zeroed(1, sizeof *writer);
    writer->part = (rap_part_writer){.sink = sink, .kind = RAP_PART_FRAGMENT};
    return writer;
}

void rap_fragment_writer_free(rap_fragment_writer *writer) {
    if (!writer) return;
    rap_buffer_free(&writer->last_position);
    rap_buffer_free(&writer->page);
    rap_buffer_free(&writer->page_fence);
    rap_buffer_free(&writer->full_pages);
    free(writer);
}

static rap_status fail_to_write(const char *fault) {
    return rap_fail(RAP_INVALID_ARGUMENT, "cannot write a fragment: %s", fault);
}

static void put_fence(rap_buffer *out, rap_bytes before, rap_bytes first) {
    size_t shared = 0;
    while (shared < RAP_MIN(before.size, first.size) && before.data[shared] == first.data[shared])
        shared++;
    rap_buffer_put_sized(out, rap_bytes_slice(first, 0, RAP_MIN(shared + 1, first.size)));
    rap_buffer_put_u8(out, shared == first.size);
}

static rap_status end_page(rap_fragment_writer *writer) {
    rap_block_location location;
    RAP_TRY(rap_part_write_block(&writer->part, rap_buffer_bytes(&writer->page), &location));
    rap_buffer_put_bytes(&writer->full_pages, rap_buffer_bytes(&writer->page_fence));
    rap_block_location_put(&writer->full_pages, location);
    writer->page.size = writer->page_fence.size = 0;
    return RAP_OK;
}

static rap_status index_block(rap_fragment_writer *writer, const finished_block *block) {
    rap_bytes before = rap_buffer_bytes(&writer->last_position);
    if (rap_bytes_compare(before, block->first) > 0)
        return fail_to_write("its keys are out of order");
    if (writer->block_count % RAP_BLOCKS_PER_PAGE == 0) {
        if (writer->block_count) RAP_TRY(end_page(writer));
        put_fence(&writer->page_fence, before, block->first);
    }
    put_fence(&writer->page, before, block->first);
    rap_block_location_put(&writer->page, block->location);
    writer->block_count++;
    writer->last_position.size = 0;
    rap_buffer_put_bytes(&writer->last_position, block->last);
    return RAP_OK;
}

rap_status rap_fragment_writer_take(rap_fragment_writer *writer, rap_block_writer *blocks) {
    if (blocks->fault) return fail_to_write(blocks->fault);
    end_block(blocks);
    if (!blocks->finished.count) return RAP_OK;
    uint64_t offset;
    RAP_TRY(rap_part_write_stored(&writer->part, rap_buffer_bytes(&blocks->stored), &offset));
    for (size_t i = 0; i < blocks->finished.count; i++) {
        blocks->finished.items[i].location.offset += offset;
        RAP_TRY(index_block(writer, &blocks->finished.items[i]));
    }
    writer->entry_count += blocks->entry_count;
    writer->ordinal_end = RAP_MAX(writer->ordinal_end, blocks->ordinal_end);

    blocks->position.size = blocks->stored.size = blocks->finished.count = 0;
    blocks->entry_count = blocks->ordinal_end = 0;
    rap_arena_reset(&blocks->arena);
    return RAP_OK;
}

rap_status rap_fragment_writer_finish(rap_fragment_writer *writer, const uint64_t *file_ids,
                                      size_t file_count, rap_part *out) {
    if (writer->ordinal_end > file_count) return fail_to_write("an entry names no file");
    RAP_BUFFER(root);
    rap_buffer_put_varint(&root, file_count);
    for (size_t i = 0; i < file_count; i++)
        rap_buffer_put_zigzag(&root, (int64_t)(file_ids[i] - (i ? file_ids[i - 1] : 0)));
    rap_buffer_put_varint(&root, writer->block_count);
    rap_buffer_put_bytes(&root, rap_buffer_bytes(&writer->full_pages));
    rap_buffer_put_bytes(&root, rap_buffer_bytes(&writer->page));
    RAP_TRY(rap_part_write_root(&writer->part, rap_buffer_bytes(&root), out));
    out->file_count = file_count;
    out->entry_count = writer->entry_count;
    return RAP_OK;
}
