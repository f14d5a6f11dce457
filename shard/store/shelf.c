#include "shard/store/shelf.h"

#include "lib/base/vector.h"

#include <glib.h>

enum { OTHER_VIEWS = 4 };

typedef struct {
    rap_open_view *view; /* Or NULL. */
    int64_t last_used;
} other_view;

typedef struct {
    rap_open_view *current;
    other_view others[OTHER_VIEWS];
} shelved_dataset;

struct rap_shelf {
    pthread_mutex_t lock;
    GHashTable *datasets; /* By name. */
};

static void free_dataset(void *object) {
    shelved_dataset *dataset = object;
    rap_open_view_release(dataset->current);
    for (size_t i = 0; i < OTHER_VIEWS; i++) rap_open_view_release(dataset->others[i].view);
    free(dataset);
}

rap_shelf *rap_shelf_new(void) {
    rap_shelf *shelf = rap_allocate_zeroed(1, sizeof *shelf);
    pthread_mutex_init(&shelf->lock, NULL);
    shelf->datasets = g_hash_table_new_full(g_str_hash, g_str_equal, free, free_dataset);
    return shelf;
}

void rap_shelf_free(rap_shelf *shelf) {
    g_hash_table_destroy(shelf->datasets);
    pthread_mutex_destroy(&shelf->lock);
    free(shelf);
}

static const rap_version *version_of(const rap_open_view *view) {
    return view->view.version;
}

static other_view *find_other(shelved_dataset *dataset, uint64_t number) {
    for (other_view *other = dataset->others; other < dataset->others + OTHER_VIEWS; other++)
        if (other->view && version_of(other->view)->number == number) return other;
    return NULL;
}

rap_open_view *rap_shelf_find(rap_shelf *shelf, const char *name, uint64_t number,
                              rap_arena *holder) {
    pthread_mutex_lock(&shelf->lock);
    shelved_dataset *dataset = g_hash_table_lookup(shelf->datasets, name);
    rap_open_view *view = dataset ? dataset->current : NULL;
    if (view && number && version_of(view)->number != number) {
        other_view *other = find_other(dataset, number);
        view = other ? other->view : NULL;
        if (other) other->last_used = rap_now();
    }
    if (view) rap_open_view_hold(view, holder);
    pthread_mutex_unlock(&shelf->lock);
    return view;
}

/* `leaving` takes the view over, so that it is freed outside the lock. */
static void clear(other_view *other, rap_arena *leaving) {
    if (other->view) rap_open_view_release(rap_open_view_hold(other->view, leaving));
    *other = (other_view){0};
}

static void keep_other(shelved_dataset *dataset, rap_open_view *view, rap_arena *leaving) {
    other_view *place = find_other(dataset, version_of(view)->number);
    if (!place) {
        place = dataset->others;
        for (size_t i = 1; i < OTHER_VIEWS; i++)
            if (dataset->others[i].last_used < place->last_used) place = &dataset->others[i];
    }
    clear(place, leaving);
    *place = (other_view){rap_open_view_retain(view), rap_now()};
}

static void add_dataset(rap_shelf *shelf, rap_open_view *view) {
    shelved_dataset *dataset = rap_allocate_zeroed(1, sizeof *dataset);
    dataset->current = rap_open_view_retain(view);
    g_hash_table_replace(shelf->datasets, rap_text_copy(version_of(view)->name), dataset);
}

static bool is_of(const shelved_dataset *dataset, const rap_open_view *view) {
    return dataset && rap_uuid_equal(version_of(dataset->current)->uuid, version_of(view)->uuid);
}

void rap_shelf_publish(rap_shelf *shelf, rap_open_view *view) {
    RAP_ARENA(leaving);
    pthread_mutex_lock(&shelf->lock);
    shelved_dataset *dataset = g_hash_table_lookup(shelf->datasets, version_of(view)->name);
    if (!is_of(dataset, view)) {
        add_dataset(shelf, view);
    } else if (version_of(view)->number >= version_of(dataset->current)->number) {
        other_view *same = find_other(dataset, version_of(view)->number);
        if (same) clear(same, &leaving);
        other_view old = {dataset->current, 0};
        dataset->current = rap_open_view_retain(view);
        if (version_of(old.view)->number != version_of(view)->number)
            keep_other(dataset, old.view, &leaving);
        clear(&old, &leaving);
    }
    pthread_mutex_unlock(&shelf->lock);
}

void rap_shelf_offer(rap_shelf *shelf, rap_open_view *view) {
    RAP_ARENA(leaving);
    pthread_mutex_lock(&shelf->lock);
    shelved_dataset *dataset = g_hash_table_lookup(shelf->datasets, version_of(view)->name);
    if (!dataset) add_dataset(shelf, view);
    if (is_of(dataset, view) && version_of(dataset->current)->number != version_of(view)->number)
        keep_other(dataset, view, &leaving);
    pthread_mutex_unlock(&shelf->lock);
}

void rap_shelf_remove(rap_shelf *shelf, const char *name) {
    pthread_mutex_lock(&shelf->lock);
    g_hash_table_remove(shelf->datasets, name);
    pthread_mutex_unlock(&shelf->lock);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(version_of(*(rap_open_view *const *)a)->name,
                  version_of(*(rap_open_view *const *)b)->name);
}

rap_open_view **rap_shelf_current(rap_shelf *shelf, rap_arena *holder, size_t *count) {
    pthread_mutex_lock(&shelf->lock);
    rap_open_view **views = RAP_NEW(holder, rap_open_view *, g_hash_table_size(shelf->datasets));
    GHashTableIter each;
    g_hash_table_iter_init(&each, shelf->datasets);
    *count = 0;
    for (gpointer dataset; g_hash_table_iter_next(&each, NULL, &dataset);)
        views[(*count)++] = rap_open_view_hold(((shelved_dataset *)dataset)->current, holder);
    pthread_mutex_unlock(&shelf->lock);
    rap_sort(views, *count, sizeof *views, compare_names);
    return views;
}

void rap_shelf_drop_idle(rap_shelf *shelf, int64_t idle) {
    RAP_ARENA(leaving);
    int64_t cutoff = rap_now() - idle;
    pthread_mutex_lock(&shelf->lock);
    GHashTableIter each;
    g_hash_table_iter_init(&each, shelf->datasets);
    for (gpointer value; g_hash_table_iter_next(&each, NULL, &value);) {
        shelved_dataset *dataset = value;
        for (size_t i = 0; i < OTHER_VIEWS; i++)
            if (dataset->others[i].last_used < cutoff) clear(&dataset->others[i], &leaving);
    }
    pthread_mutex_unlock(&shelf->lock);
}
