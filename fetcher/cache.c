#include "fetcher/cache.h"

#include "lib/base/metrics.h"

#include <glib.h>
#include <pthread.h>
#include <xxhash.h>

RAP_COUNTER(hits, "rap_cache_hits_total", "Pages and records found in the memory cache.");
RAP_COUNTER(misses, "rap_cache_misses_total", "Pages and records not found in the memory cache.");
RAP_GAUGE(bytes_held, "rap_cache_bytes", "Bytes in the memory cache.");

/* Data keeps one part in this many, however many dictionaries there are. */
enum { DATA_SHARE = 16 };

typedef struct {
    rap_cache_key key;
    rap_cache_item item;
    atomic_size_t references; /* One for the cache and one for each holder. */
    GList link;
} cache_entry;

struct rap_cache {
    pthread_mutex_t lock;
    uint64_t capacity;
    GHashTable *entries;
    struct {
        GQueue by_use; /* The most recently used is at the head. */
        uint64_t size;
    } classes[2];
};

static guint hash_key(const void *key) {
    return (guint)XXH3_64bits(key, sizeof(rap_cache_key));
}

static gboolean keys_equal(const void *a, const void *b) {
    return memcmp(a, b, sizeof(rap_cache_key)) == 0;
}

static void release_entry(void *object) {
    cache_entry *entry = object;
    if (atomic_fetch_sub(&entry->references, 1) > 1) return;
    entry->item.destroy(entry->item.value);
    free(entry);
}

static uint64_t charge_of(const cache_entry *entry) {
    return entry->item.size + 2 * sizeof *entry;
}

static uint64_t total_size(const rap_cache *cache) {
    return cache->classes[RAP_CACHE_DICTIONARY].size + cache->classes[RAP_CACHE_DATA].size;
}

static void evict_one(rap_cache *cache, GQueue *evicted) {
    bool data_has_too_much = cache->classes[RAP_CACHE_DATA].size > cache->capacity / DATA_SHARE;
    bool only_data = cache->classes[RAP_CACHE_DICTIONARY].size == 0;
    rap_cache_class kind = data_has_too_much || only_data ? RAP_CACHE_DATA : RAP_CACHE_DICTIONARY;
    GList *link = g_queue_pop_tail_link(&cache->classes[kind].by_use);
    cache_entry *entry = link->data;
    cache->classes[kind].size -= charge_of(entry);
    g_hash_table_remove(cache->entries, &entry->key);
    g_queue_push_tail_link(evicted, link);
}

/* Evicts down to `size`, unlocks, and only then frees, so that lookups do not wait for that. */
static void shrink_and_unlock(rap_cache *cache, uint64_t size) {
    GQueue evicted = G_QUEUE_INIT;
    while (total_size(cache) > size) evict_one(cache, &evicted);
    rap_metric_set(&bytes_held, (int64_t)total_size(cache));
    pthread_mutex_unlock(&cache->lock);
    while (evicted.head) release_entry(g_queue_pop_head_link(&evicted)->data);
}

rap_cache *rap_cache_new(uint64_t capacity) {
    rap_cache *cache = rap_allocate_zeroed(1, sizeof *cache);
    pthread_mutex_init(&cache->lock, NULL);
    cache->capacity = capacity;
    cache->entries = g_hash_table_new(hash_key, keys_equal);
    return cache;
}

void rap_cache_free(rap_cache *cache) {
    if (!cache) return;
    pthread_mutex_lock(&cache->lock);
    shrink_and_unlock(cache, 0);
    g_hash_table_destroy(cache->entries);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

void *rap_cache_get(rap_cache *cache, const rap_cache_key *key, rap_arena *holder) {
    pthread_mutex_lock(&cache->lock);
    cache_entry *entry = g_hash_table_lookup(cache->entries, key);
    if (entry) {
        atomic_fetch_add(&entry->references, 1);
        GQueue *by_use = &cache->classes[entry->item.kind].by_use;
        g_queue_unlink(by_use, &entry->link);
        g_queue_push_head_link(by_use, &entry->link);
    }
    pthread_mutex_unlock(&cache->lock);
    rap_metric_add(entry ? &hits : &misses, 1);
    if (!entry) return NULL;
    rap_arena_defer(holder, release_entry, entry);
    return entry->item.value;
}

void rap_cache_put(rap_cache *cache, const rap_cache_key *key, rap_cache_item item,
                   rap_arena *holder) {
    cache_entry *entry = rap_allocate(sizeof *entry);
    *entry = (cache_entry){.key = *key, .item = item, .references = 1, .link.data = entry};
    rap_arena_defer(holder, release_entry, entry);

    pthread_mutex_lock(&cache->lock);
    if (charge_of(entry) <= cache->capacity / 2 && !g_hash_table_contains(cache->entries, key)) {
        atomic_fetch_add(&entry->references, 1);
        g_hash_table_insert(cache->entries, &entry->key, entry);
        g_queue_push_head_link(&cache->classes[item.kind].by_use, &entry->link);
        cache->classes[item.kind].size += charge_of(entry);
    }
    shrink_and_unlock(cache, cache->capacity);
}

uint64_t rap_cache_size(rap_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    uint64_t size = total_size(cache);
    pthread_mutex_unlock(&cache->lock);
    return size;
}
