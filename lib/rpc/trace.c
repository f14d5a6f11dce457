#include "lib/rpc/trace.h"

#include "lib/base/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

enum { ID_AT = 3, SPAN_AT = 36, SPAN_SIZE = 16, FLAGS_AT = 53 };

/* Ids must be distinct but are no secret, so they need no system call each. */
static uint64_t next_random(void) {
    static _Thread_local uint64_t seed, counter;
    if (counter++ == 0) seed = rap_random_u64();
    return XXH3_64bits_withSeed(&counter, sizeof counter, seed) | 1;
}

static bool is_hex_field(const char *text, size_t size, bool may_be_zero) {
    return strspn(text, "0123456789abcdef") == size && (may_be_zero || strspn(text, "0") < size);
}

static bool is_well_formed(rap_bytes header) {
    if (header.size < RAP_TRACEPARENT_SIZE) return false;
    char text[RAP_TRACEPARENT_SIZE + 1] = {0};
    memcpy(text, header.data, RAP_TRACEPARENT_SIZE);
    bool may_go_on = strncmp(text, "00", 2) != 0;
    if (header.size > RAP_TRACEPARENT_SIZE &&
        !(may_go_on && header.data[RAP_TRACEPARENT_SIZE] == '-'))
        return false;
    return is_hex_field(text, 2, true) && strncmp(text, "ff", 2) != 0 && text[ID_AT - 1] == '-' &&
           is_hex_field(text + ID_AT, RAP_TRACE_ID_SIZE, false) && text[SPAN_AT - 1] == '-' &&
           is_hex_field(text + SPAN_AT, SPAN_SIZE, false) && text[FLAGS_AT - 1] == '-' &&
           is_hex_field(text + FLAGS_AT, 2, true);
}

void rap_trace_adopt(rap_bytes header, char id[RAP_TRACE_ID_SIZE + 1]) {
    if (is_well_formed(header)) {
        memcpy(id, header.data + ID_AT, RAP_TRACE_ID_SIZE);
        id[RAP_TRACE_ID_SIZE] = '\0';
        return;
    }
    uint64_t high = next_random(), low = next_random();
    snprintf(id, RAP_TRACE_ID_SIZE + 1, "%016" PRIx64 "%016" PRIx64, high, low);
}

void rap_trace_write_header(const char *id, char header[RAP_TRACEPARENT_SIZE]) {
    char text[RAP_TRACEPARENT_SIZE + 1] = {0};
    snprintf(text, sizeof text, "00-%.32s-%016" PRIx64 "-00", id, next_random());
    memcpy(header, text, RAP_TRACEPARENT_SIZE);
}
