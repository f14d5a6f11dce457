/* The rules for a source that is never quiet, on a clock that the test moves. */
#include "builder/settle/settle.h"

#include "tests/unit/expect.h"

#include <glib.h>

#define SETTLE 10

typedef struct {
    const char *path;
    int64_t written; /* 0 once it is removed. */
    bool is_taken;
} lake_file;

static rap_arena arena;
static RAP_VECTOR(lake_file) files;
static rap_listing listing;
static rap_source_state state;
static int64_t now;

static void tear_down(void) {
    rap_arena_free(&arena);
}

TestSuite(settle, .fini = tear_down);

static lake_file *find(const char *path) {
    for (size_t i = 0; i < files.count; i++)
        if (strcmp(files.items[i].path, path) == 0) return &files.items[i];
    cr_assert_fail("no file %s", path);
    return NULL;
}

static void put(const char *path) {
    *RAP_PUSH(&arena, &files) = (lake_file){path, ++now, false};
}

static void put_taken(const char *path) {
    put(path);
    find(path)->is_taken = true;
}

static void mark(void) {
    listing.markers.count = 0;
    *RAP_PUSH(&arena, &listing.markers) = (rap_object){.path = "_SUCCESS", .modified = ++now};
}

/* Looks after a pause, and takes up what is released. */
static void look_after(int64_t pause) {
    now += pause;
    rap_file_change_list changes = {0};
    listing.source = listing.root = "/lake";
    listing.files.count = 0;
    RAP_RESERVE(&arena, &listing.files, files.count);
    for (const lake_file *file = files.items; file < files.items + files.count; file++) {
        rap_listed_file *listed = file->written ? RAP_PUSH(&arena, &listing.files) : NULL;
        if (listed)
            *listed = (rap_listed_file){.object = {.path = file->path, .modified = file->written}};
        if (file->is_taken == (listed != NULL)) continue;
        *RAP_PUSH(&arena, &changes) =
            (rap_file_change){file->path, listed ? RAP_FILE_ADDED : RAP_FILE_REMOVED,
                              .object = listed ? &listed->object : NULL};
    }
    const rap_source_look seen = {
        &listing, now, now, "_SUCCESS", .settle = SETTLE * RAP_SECOND, .is_watching = true};
    const rap_source_state after = rap_settle_decide(&seen, &state, &changes, &arena);
    rap_bytes stored = rap_source_state_pack(&arena, &after);
    state = (rap_source_state){0};
    if (stored.size) cr_assert_null(rap_source_state_unpack(&arena, stored, &state));
    for (size_t i = 0; i < changes.count; i++)
        if (!changes.items[i].is_deferred)
            find(changes.items[i].path)->is_taken = changes.items[i].kind == RAP_FILE_ADDED;
}

static void look(void) {
    look_after(RAP_SECOND);
}

/* Adds a file to `folder` each second. Gives the first. */
static const char *stream(const char *folder, int seconds) {
    size_t first = files.count;
    for (int i = 0; i < seconds; i++) {
        put(rap_arena_format(&arena, "%s/%zu", folder, files.count));
        look();
    }
    return files.items[first].path;
}

static void idle(int seconds) {
    for (int i = 0; i < seconds; i++) look();
}

Test(settle, changes_wait_until_the_whole_source_is_quiet) {
    put("a/1");
    stream("b", 2 * SETTLE);
    idle(SETTLE - 1);
    cr_assert_not(find("a/1")->is_taken);
    idle(1);
    for (size_t i = 0; i < files.count; i++) cr_assert(files.items[i].is_taken);
    cr_assert_eq(rap_source_state_pack(&arena, &state).size, 0);
}

Test(settle, every_addition_of_a_stream_is_taken_up_within_six_times_settle) {
    for (int second = 0; second < 20 * SETTLE; second++) {
        stream(second < 8 * SETTLE ? "a" : "b", 1);
        if (second >= 6 * SETTLE) cr_assert(files.items[second - 6 * SETTLE].is_taken);
    }
}

Test(settle, job_that_ends_in_the_same_second_as_another_is_taken_up_from_a_bucket) {
    put("a/first");
    now = 5 * RAP_SECOND;
    mark();
    listing.markers.items->modified = 5 * RAP_SECOND;
    for (int i = 0; i < 3; i++) look_after(RAP_SECOND / 10);
    put("b/second"); /* Its marker has the time and the ETag of the first. */
    find("b/second")->written = 5 * RAP_SECOND;
    idle(SETTLE + 1);
    cr_assert(find("a/first")->is_taken && find("b/second")->is_taken);
}

Test(settle, additions_beside_staging_files_wait_for_quiet) {
    *RAP_PUSH(&arena, &listing.staging) = "job";
    const char *staged = stream("job/day=1", 1), *other = stream("other", 1);
    stream("job/day=2", 10 * SETTLE);
    cr_assert(find(other)->is_taken);
    cr_assert_not(find(staged)->is_taken);
    idle(SETTLE);
    cr_assert(find(staged)->is_taken);
}

Test(settle, compaction_in_a_growing_folder_is_taken_up_whole_whenever_it_comes) {
    for (int start = 0; start < 5 * SETTLE; start += 3) {
        const char *small = rap_arena_format(&arena, "a/small-%d", start);
        const char *merged = rap_arena_format(&arena, "a/merged-%d", start);
        put_taken(small);
        stream("a", start + 1);
        put(merged);
        for (int second = 0; second < 6 * SETTLE; second++) {
            if (second == SETTLE - 2) find(small)->written = 0;
            stream("a", 1);
            cr_assert_neq(find(small)->is_taken, find(merged)->is_taken);
        }
        cr_assert(find(merged)->is_taken);
    }
}

Test(settle, slow_overwrite_is_never_taken_up_in_part) {
    put_taken("a/old");
    put_taken("b/old");
    find("a/old")->written = find("b/old")->written = 0;
    stream("a", 8 * SETTLE);
    stream("b", 8 * SETTLE);
    for (size_t i = 0; i < files.count; i++) cr_assert_eq(files.items[i].is_taken, i < 2);
    idle(SETTLE);
    for (size_t i = 0; i < files.count; i++) cr_assert_eq(files.items[i].is_taken, i >= 2);
}

Test(settle, additions_to_a_rolling_window_are_taken_up_within_six_times_settle) {
    for (int second = 0; second < 8 * SETTLE; second++)
        put_taken(rap_arena_format(&arena, "a/%d", second));
    for (int second = 0; second < 20 * SETTLE; second++) {
        files.items[second].written = 0;
        stream("a", 1);
        if (second < 6 * SETTLE) continue;
        cr_assert(files.items[files.count - 6 * SETTLE].is_taken);
        cr_assert_not(files.items[second - 6 * SETTLE].is_taken);
    }
}

Test(settle, window_whose_files_are_short_lived_is_taken_up_too) {
    put_taken("a/0");
    for (int second = 0; second < 20 * SETTLE; second++) {
        files.items[second].written = 0;
        stream("a", 1);
        if (second >= 6 * SETTLE) cr_assert_not(files.items[second - 6 * SETTLE].is_taken);
    }
}

Test(settle, deleted_folder_is_taken_up_beside_a_stream) {
    put_taken("old/1");
    put_taken("new/kept");
    find("old/1")->written = 0;
    stream("new", 6 * SETTLE);
    cr_assert_not(find("old/1")->is_taken);
}

Test(settle, marker_that_came_alone_finishes_no_later_job) {
    put_taken("a/1");
    mark();
    idle(SETTLE + 1);
    put("a/2");
    idle(10 * SETTLE);
    cr_assert_not(find("a/2")->is_taken);
    mark();
    idle(2);
    cr_assert(find("a/2")->is_taken);
}

Test(settle, overlapping_jobs_under_one_marker_do_not_starve_each_other) {
    put("done/1");
    for (int second = 0; second < 6 * SETTLE; second++) {
        mark();
        stream("busy", 1);
    }
    cr_assert(find("done/1")->is_taken);
    cr_assert_not(files.items[1].is_taken);
}
