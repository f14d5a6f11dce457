/* The entry point that libFuzzer calls. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rap_status_free(rap_fuzz_run(rap_bytes_of(data, size)));
    return 0;
}
