/* Randomness from the operating system, good for ids and secrets. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void rap_random_fill(void *out, size_t size);
uint64_t rap_random_u64(void);
