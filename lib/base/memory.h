/* Heap allocation that never returns NULL: running out of memory ends the process. So a size that
 * came from a file or a socket must be checked first. Release with free(). */
#pragma once

#include "lib/base/status.h"

#include <stdlib.h>

/* Calls function(&variable) when the variable goes out of scope. */
#define RAP_CLEANUP(function) __attribute__((cleanup(function)))

void *rap_allocate(size_t size) __attribute__((malloc, returns_nonnull));
void *rap_allocate_zeroed(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *rap_reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

/* NULL gives NULL. */
char *rap_text_copy(const char *text);
char *rap_text_format(const char *format, ...) RAP_PRINTF(1) __attribute__((returns_nonnull));

/* count * size, ending the process if that overflows. */
size_t rap_array_size(size_t count, size_t size);

/* Makes malloc keep large blocks for reuse, which spares a server page faults on every request. */
void rap_memory_keep_large_blocks(void);
