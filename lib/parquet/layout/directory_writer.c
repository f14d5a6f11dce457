#include "lib/parquet/layout/directory_writer.h"

#include <inttypes.h>
#include <xxhash.h>

uint64_t rap_directory_checksum(rap_bytes directory, const rap_parquet_footer *footer) {
    uint64_t checksum = XXH3_64bits(directory.data, directory.size);
    for (size_t i = 0; i < footer->row_group_count; i++) {
        const rap_parquet_row_group *group = &footer->row_groups[i];
        for (size_t leaf = 0; leaf < group->chunk_count; leaf++) {
            const rap_parquet_column_metadata *chunk = &group->chunks[leaf].metadata;
            int64_t place[] = {group->num_rows, chunk->data_page_offset,
                               chunk->total_compressed_size};
            checksum = XXH3_64bits_withSeed(place, sizeof place, checksum);
        }
    }
    return checksum;
}

rap_directory_writer rap_directory_writer_new(rap_layout_kind kind, const uint32_t *groups,
                                              size_t leaf_count, uint32_t alignment,
                                              rap_arena *arena) {
    struct rap_layout_member *members = RAP_NEW(arena, struct rap_layout_member, leaf_count);
    rap_layout layout = {.kind = kind, .members = members};
    for (uint32_t leaf = 0; kind >= RAP_LAYOUT_FRAMES && leaf < leaf_count; leaf++) {
        if (groups[leaf] == RAP_LAYOUT_NO_GROUP) continue;
        members[layout.member_count++] = (struct rap_layout_member){leaf, groups[leaf]};
        layout.group_count = RAP_MAX(layout.group_count, groups[leaf] + 1);
    }
    return (rap_directory_writer){.arena = arena,
                                  .layout = layout,
                                  .alignment = alignment,
                                  .group_ends = RAP_NEW(arena, uint64_t, layout.group_count)};
}

rap_status rap_directory_writer_hold(rap_directory_writer *writer, rap_held_dictionary dictionary) {
    writer->held_bytes += dictionary.bytes.size;
    if (writer->held_bytes > RAP_LAYOUT_MAX_HELD_BYTES)
        return rap_fail(RAP_RESOURCE_EXHAUSTED, "one file has more than 1 GB of dictionaries");
    dictionary.bytes = rap_arena_copy(writer->arena, dictionary.bytes);
    *RAP_PUSH(writer->arena, &writer->dictionaries) = dictionary;
    return RAP_OK;
}

void rap_directory_writer_add(rap_directory_writer *writer, const uint32_t *record_rows,
                              const rap_range *ranges, size_t count) {
    for (size_t i = 0; i < count; i++) {
        rap_buffer_put_varint(&writer->records, record_rows[i]);
        for (size_t group = 0; group < writer->layout.group_count; group++) {
            rap_range range = ranges[group * count + i];
            rap_buffer_put_varint(&writer->records, range.offset - writer->group_ends[group]);
            rap_buffer_put_varint(&writer->records, range.size);
            writer->group_ends[group] = range.offset + range.size;
        }
    }
    writer->record_count += count;
}

rap_parquet_key_value rap_directory_writer_finish(rap_directory_writer *writer,
                                                  const rap_parquet_footer *footer, uint64_t offset,
                                                  rap_bytes *out) {
    RAP_BUFFER(description);
    rap_description_encode(&writer->layout, writer->dictionaries, &description);
    rap_buffer directory = {0};
    rap_buffer_put_u8(&directory, RAP_DIRECTORY_VERSION);
    rap_buffer_put_varint(&directory, writer->alignment);
    rap_buffer_put_sized(&directory, rap_buffer_bytes(&description));
    rap_buffer_put_varint(&directory, writer->record_count);
    rap_buffer_put_bytes(&directory, rap_buffer_bytes(&writer->records));
    *out = rap_buffer_release(&directory, writer->arena);
    const char *place = rap_arena_format(writer->arena, "%" PRIu64 " %zu %" PRIu64, offset,
                                         out->size, rap_directory_checksum(*out, footer));
    return (rap_parquet_key_value){rap_bytes_of_text(RAP_LAYOUT_METADATA_KEY),
                                   rap_bytes_of_text(place)};
}
