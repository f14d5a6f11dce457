/* The keyed hashes that stand for hidden keys. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/rows/field.h"

#define RAP_HIDDEN_SECRET_SIZE 32

/* The top 32 bits of `high` are a fast hash, which rules out nearly every other key. The rest is
 * from SHA-256. */
typedef struct {
    uint64_t high, low;
} rap_hidden_hash;

/* Ascending, with no repeats. */
typedef struct {
    const rap_hidden_hash *items;
    size_t count;
} rap_hidden_hashes;

/* The fast hash alone. */
uint32_t rap_hidden_tag_of(const uint8_t secret[RAP_HIDDEN_SECRET_SIZE], rap_bytes key);
rap_hidden_hash rap_hidden_hash_of(const uint8_t secret[RAP_HIDDEN_SECRET_SIZE], rap_bytes key);
int rap_hidden_hash_compare(const void *a, const void *b);
bool rap_hidden_hashes_hold(rap_hidden_hashes hashes, rap_hidden_hash hash);

/* Folders of numbers or dates match by value, and a later one may be spelled in any way. So what is
 * hashed is a *form* of the key, in which some parts stand for every spelling of their value. A
 * form has a bit for each such part. Form 0 is the encoded key itself. */
typedef uint32_t rap_hidden_form;

/* Those besides 0 that a list's keys were hashed in. */
typedef struct {
    const rap_hidden_form *items;
    size_t count;
} rap_hidden_forms;

/* Gives an encoded key in a form, using `buffer`. `parts` is a struct of the key's columns. */
rap_bytes rap_hidden_form_of(const rap_field *parts, rap_hidden_form form, rap_bytes key,
                             rap_buffer *buffer);
