/* Things made from ranges of lake files, kept in bounded memory. Threads may share it.
 *
 * A dictionary serves every key of its row group and a data page only a few, so dictionaries may
 * take all of the cache but a small share. Within each class the least recently used goes first. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/source.h"

typedef struct rap_cache rap_cache;

typedef enum { RAP_CACHE_DICTIONARY, RAP_CACHE_DATA } rap_cache_class;

typedef struct {
    uint64_t file[2]; /* A hash of the file's URL, size and identity. */
    rap_range range;
    uint64_t form; /* Tells apart different things made from one range. */
} rap_cache_key;

typedef struct {
    void *value;
    size_t size;
    void (*destroy)(void *value);
    rap_cache_class kind;
} rap_cache_item;

rap_cache *rap_cache_new(uint64_t capacity);
void rap_cache_free(rap_cache *cache); /* Accepts NULL. */

/* NULL, or the value, which stays valid as long as `holder` does. */
void *rap_cache_get(rap_cache *cache, const rap_cache_key *key, rap_arena *holder);

/* Takes over the item. Its value stays valid as long as `holder` does, kept or not. */
void rap_cache_put(rap_cache *cache, const rap_cache_key *key, rap_cache_item item,
                   rap_arena *holder);

/* The bytes that it holds, which are never more than its capacity. */
uint64_t rap_cache_size(rap_cache *cache);
