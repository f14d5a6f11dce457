#include "lib/base/source.h"

#include <inttypes.h>

rap_status rap_source_read_all(const rap_source *source, const rap_source_read *reads,
                               size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (reads[i].offset > source->size || reads[i].size > source->size - reads[i].offset) {
            return rap_fail(RAP_DATA_LOSS,
                            "%s is truncated or corrupt: it refers to %zu bytes at offset %" PRIu64
                            ", but ends at %" PRIu64,
                            source->name, reads[i].size, reads[i].offset, source->size);
        }
    }
    return count ? source->read(source, reads, count) : RAP_OK;
}

rap_status rap_source_read_one(const rap_source *source, uint64_t offset, size_t size,
                               uint8_t *into) {
    return rap_source_read_all(source, &(rap_source_read){offset, size, into}, 1);
}

static rap_status read_memory(const rap_source *source, const rap_source_read *reads,
                              size_t count) {
    const uint8_t *data = source->state;
    for (size_t i = 0; i < count; i++) {
        if (reads[i].size) memcpy(reads[i].into, data + reads[i].offset, reads[i].size);
    }
    return RAP_OK;
}

rap_source rap_source_of_bytes(const char *name, rap_bytes bytes) {
    return (rap_source){
        .name = name, .size = bytes.size, .read = read_memory, .state = (void *)bytes.data};
}
