#include "lib/base/random.h"

#include "lib/base/bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void rap_random_fill(void *out, size_t size) {
    const size_t most_per_call = 256;
    for (size_t done = 0; done < size; done += most_per_call) {
        if (getentropy((uint8_t *)out + done, RAP_MIN(size - done, most_per_call)) != 0) {
            perror("error: the system gave no random bytes");
            abort();
        }
    }
}

uint64_t rap_random_u64(void) {
    uint64_t value;
    rap_random_fill(&value, sizeof value);
    return value;
}
