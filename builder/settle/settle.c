#include "builder/settle/settle.h"

#include "builder/settle/markers.h"
#include "lib/base/text.h"
#include "lib/index/version.h"

#include <xxhash.h>

/* After this many times `settle`, a folder stops waiting for the rest of the source to be quiet. */
enum { OVERDUE = 4 };

/* Sets the digest of a file's name apart from those of its changes. */
enum { NAME_SEED = RAP_FILE_REMOVED + 1 };

/* A disk stamps files with a coarse clock, so a marker with the time of a file may have come first.
 * Then a copy is under way, which shows within this time. */
#define TIE_WAIT (2 * RAP_SECOND)

/* An unreadable file that has not changed is tried this often, since rights can change unseen. */
#define RETRY_INTERVAL (60 * RAP_SECOND)

typedef enum { MARKER_IS_NEWER, MARKER_IS_TIED, MARKER_IS_OLDER } marker_order;

/* A folder with changes. */
typedef struct {
    const char *path;
    RAP_VECTOR(rap_file_change *) changes;
    uint64_t digest;                   /* Of the changes. */
    bool has_gains, has_losses;        /* A replaced file is both. */
    const char *problem;               /* Of a file that has just failed, or NULL. */
    const rap_damaged_folder *damaged; /* From an earlier look, or NULL. */
} changed_folder;

/* The folders that share a marker, or that have none. */
typedef struct {
    rap_marker *marker;
    RAP_VECTOR(changed_folder *) folders;
} folder_group;

typedef struct {
    const rap_source_look *look;
    rap_arena *arena;
    GHashTable *seen_before, *seen_now; /* From a digest to when it was first seen. */
    GHashTable *staging;
    rap_markers markers;
    RAP_VECTOR(changed_folder *) folders;
    rap_source_state after;
} decision;

static uint64_t digest_text(uint64_t seed, const char *text) {
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static uint64_t digest_change(const rap_file_change *change) {
    uint64_t digest = digest_text(change->kind, change->path);
    return change->object ? rap_digest_object(digest, change->object) : digest;
}

/* ---- Time ---- */

/* The time from which every look has seen `digest`. The next look will know of it too. */
static int64_t first_seen(decision *self, uint64_t digest) {
    const rap_sighting *earlier = g_hash_table_lookup(self->seen_before, &digest);
    int64_t since = earlier ? RAP_MIN(earlier->since, self->look->ended) : self->look->ended;
    if (!g_hash_table_add(self->seen_now, GSIZE_TO_POINTER(digest))) return since;
    *RAP_PUSH(self->arena, &self->after.sightings) = (rap_sighting){digest, since};
    return since;
}

/* Whether `wait` has passed since a time. If not, asks for a look when it has. */
static bool has_waited(decision *self, int64_t since, int64_t wait) {
    if (!wait || self->look->started - since >= wait) return true;
    int64_t left = RAP_MAX(wait - (self->look->ended - since), 1);
    int64_t *next = &self->after.backlog.next_look;
    if (!*next || left < *next) *next = left;
    return false;
}

static bool is_quiet(decision *self, uint64_t digest) {
    return has_waited(self, first_seen(self, digest), self->look->settle);
}

/* ---- Holding ---- */

static void add_hold(decision *self, const char *folder, rap_hold_reason reason,
                     const char *detail) {
    int64_t since = first_seen(self, digest_text(~(uint64_t)reason, folder));
    *RAP_PUSH(self->arena, &self->after.backlog.holds) = (rap_hold){folder, reason, since, detail};
}

static void defer(const changed_folder *folder, bool is_deferred) {
    for (size_t i = 0; i < folder->changes.count; i++)
        folder->changes.items[i]->is_deferred = is_deferred;
}

static bool is_deferred(const changed_folder *folder) {
    for (size_t i = 0; i < folder->changes.count; i++)
        if (folder->changes.items[i]->is_deferred) return true;
    return false;
}

static bool is_damaged(const changed_folder *folder) {
    return folder->problem || (folder->damaged && folder->damaged->changes == folder->digest);
}

static const char *printable(decision *self, const char *text) {
    RAP_BUFFER(out);
    rap_text_put_printable(&out, rap_bytes_of_text(text));
    return rap_arena_text(self->arena, rap_buffer_bytes(&out));
}

static void hold_for_marker(decision *self, const changed_folder *folder) {
    defer(folder, true);
    add_hold(self, folder->path, RAP_HOLD_NO_MARKER,
             rap_arena_format(self->arena, "it has new files and no new %s",
                              printable(self, self->look->marker)));
}

static void hold_lost(decision *self, const folder_group *group) {
    for (size_t i = 0; i < group->folders.count; i++) defer(group->folders.items[i], true);
    add_hold(self, group->marker->folder, RAP_HOLD_LOST_MARKER,
             rap_arena_format(self->arena, "its %s has gone, so a job may be rewriting it",
                              printable(self, self->look->marker)));
}

/* ---- Markers ---- */

static marker_order compare_times(int64_t marker, int64_t file) {
    if (marker != file) return marker > file ? MARKER_IS_NEWER : MARKER_IS_OLDER;
    /* S3 gives whole seconds, which say nothing of the order. */
    return marker % RAP_SECOND ? MARKER_IS_TIED : MARKER_IS_OLDER;
}

/* A tool that keeps a file's mtime cannot keep its ctime, so both count. */
static marker_order order_of(const rap_marker *marker, const changed_folder *folder) {
    marker_order order = MARKER_IS_NEWER;
    for (size_t i = 0; i < folder->changes.count; i++) {
        const rap_object *file = folder->changes.items[i]->object;
        if (!file) continue;
        order = RAP_MAX(order, compare_times(marker->object->modified, file->modified));
        if (file->changed)
            order = RAP_MAX(order, compare_times(marker->object->changed, file->changed));
    }
    return order;
}

/* ---- A source that is never quiet ---- */

/* When a folder's changes were first seen. */
typedef struct {
    int64_t first, first_loss, last_loss;
} change_times;

static change_times times_of(decision *self, const changed_folder *folder) {
    change_times times = {INT64_MAX, INT64_MAX, 0};
    for (size_t i = 0; i < folder->changes.count; i++) {
        const rap_file_change *change = folder->changes.items[i];
        int64_t since = first_seen(self, digest_change(change));
        times.first = RAP_MIN(times.first, since);
        if (change->kind == RAP_FILE_ADDED) continue;
        times.first_loss = RAP_MIN(times.first_loss, since);
        times.last_loss = RAP_MAX(times.last_loss, since);
    }
    return times;
}

/* A compactor adds before it removes, so it is done when its removals are, even in a folder that
 * goes on growing. A job that removes first is done only when the folder is quiet. */
static bool is_being_rewritten(decision *self, const changed_folder *folder) {
    if (!folder->has_losses) return false;
    change_times times = times_of(self, folder);
    return !is_quiet(self, folder->digest) &&
           !(times.first < times.first_loss &&
             has_waited(self, times.last_loss, self->look->settle));
}

/* Whether a folder has gone on losing files since it began to gain some, and for so long that its
 * additions may wait no more. That is a rolling window, and not a job that removes first. Its
 * files may come and go without ever being taken up, so the time counts from the folder's gains. */
static bool is_overdue_window(decision *self, const changed_folder *folder) {
    if (!folder->has_losses) return false;
    change_times times = times_of(self, folder);
    int64_t first_addition = INT64_MAX, oldest_name = INT64_MAX;
    uint64_t first_losses = 0; /* They go when the folder is taken up, which restarts the time. */
    for (size_t i = 0; i < folder->changes.count; i++) {
        const rap_file_change *change = folder->changes.items[i];
        int64_t since = first_seen(self, digest_change(change));
        if (change->kind == RAP_FILE_ADDED) {
            first_addition = RAP_MIN(first_addition, since);
            int64_t named = first_seen(self, digest_text(NAME_SEED, change->path));
            oldest_name = RAP_MIN(oldest_name, named);
        } else if (since == times.first_loss) {
            first_losses += digest_change(change);
        }
    }
    if (first_addition == INT64_MAX) return false;
    int64_t mixed_since = first_seen(self, digest_text(first_losses, folder->path));
    int64_t gaining_since = RAP_MIN(first_addition, mixed_since);
    bool keeps_losing =
        times.last_loss > RAP_MAX(gaining_since, times.first_loss) || oldest_name > mixed_since;
    return keeps_losing && has_waited(self, gaining_since, (OVERDUE + 1) * self->look->settle);
}

static bool may_go_alone(const decision *self, const folder_group *group,
                         const changed_folder *folder, bool has_rewrite) {
    if (is_damaged(folder) || (has_rewrite && folder->has_losses) ||
        rap_folder_table_nearest(self->staging, folder->path))
        return false;
    return !group->marker || order_of(group->marker, folder) == MARKER_IS_NEWER;
}

/* Releases a folder that has waited too long, and says whether it is also quiet. A file that is
 * still new may be a compactor's, so it stays until those that it replaces have had time to go. */
static bool release_overdue(decision *self, const changed_folder *folder) {
    int64_t settle = self->look->settle, unchanged_since = first_seen(self, folder->digest);
    if (!has_waited(self, times_of(self, folder).first, OVERDUE * settle)) return false;
    for (size_t i = 0; i < folder->changes.count; i++) {
        rap_file_change *change = folder->changes.items[i];
        change->is_deferred = !is_quiet(self, digest_change(change));
    }
    if (folder->has_losses) defer(folder, false);
    return self->look->started - unchanged_since >= settle;
}

/* Holds a group that is not quiet. The folders of one job end together, so once a quiet folder is
 * overdue, the other quiet ones go with it. */
static void hold_unsettled(decision *self, const folder_group *group) {
    changed_folder *const *folders = group->folders.items;
    bool has_rewrite = false, has_ended_job = false, is_held = false;
    for (size_t i = 0; i < group->folders.count; i++) {
        defer(folders[i], true);
        has_rewrite |= is_being_rewritten(self, folders[i]);
    }
    for (size_t i = 0; i < group->folders.count; i++)
        if (may_go_alone(self, group, folders[i], has_rewrite))
            has_ended_job |= release_overdue(self, folders[i]);
    for (size_t i = 0; i < group->folders.count; i++) {
        if (has_ended_job && may_go_alone(self, group, folders[i], has_rewrite) &&
            is_quiet(self, folders[i]->digest))
            defer(folders[i], false);
        if (!group->marker && is_overdue_window(self, folders[i]) &&
            may_go_alone(self, group, folders[i], false))
            defer(folders[i], false);
        is_held |= is_deferred(folders[i]) && !is_damaged(folders[i]);
    }
    if (is_held)
        add_hold(self, group->marker ? group->marker->folder : ".", RAP_HOLD_SETTLING,
                 "its files have only just changed");
}

/* ---- Groups ---- */

static uint64_t digest_group(const folder_group *group) {
    uint64_t digest = group->marker ? digest_text(group->marker->digest, group->marker->folder) : 1;
    for (size_t i = 0; i < group->folders.count; i++) digest += group->folders.items[i]->digest;
    return digest;
}

/* The latest mtime of the files that the group gained, or INT64_MIN. */
static int64_t newest_gain(const folder_group *group) {
    int64_t newest = INT64_MIN;
    for (size_t i = 0; i < group->folders.count; i++) {
        const changed_folder *folder = group->folders.items[i];
        for (size_t j = 0; j < folder->changes.count; j++) {
            const rap_object *file = folder->changes.items[j]->object;
            if (file) newest = RAP_MAX(newest, file->modified);
        }
    }
    return newest;
}

static void spend_marker(const decision *self, const folder_group *group) {
    rap_marker *marker = group->marker;
    if (marker->spent != marker->digest) marker->spent_at = self->look->ended;
    marker->spent_at = RAP_MAX(marker->spent_at, newest_gain(group));
    marker->spent = marker->digest;
}

/* After a chmod or a change of excludes, files that were finished long ago look new. A marker that
 * has not been written again vouches for those, but not for the files of a later job. */
static bool has_new_marker(const folder_group *group) {
    const rap_marker *marker = group->marker;
    if (!marker || marker->digest == marker->spent) return false;
    return rap_marker_writing(marker->digest) != rap_marker_writing(marker->spent) ||
           newest_gain(group) <= marker->spent_at;
}

/* Whoever names a marker of their own expects it, even before the first has been written. */
static bool uses_markers(const decision *self) {
    const char *name = self->look->marker;
    return self->markers.all.count || (name && strcmp(name, RAP_DEFAULT_WAIT_FOR) != 0);
}

/* A copying tool may bring a marker before its files, so even one that came alone must settle. */
static void decide_with_new_marker(decision *self, const folder_group *group) {
    bool has_gains = false;
    marker_order order = MARKER_IS_NEWER;
    for (size_t i = 0; i < group->folders.count; i++) {
        const changed_folder *folder = group->folders.items[i];
        if (is_damaged(folder)) continue;
        has_gains |= folder->has_gains;
        order = RAP_MAX(order, order_of(group->marker, folder));
    }
    int64_t wait = self->look->settle;
    if (has_gains && order == MARKER_IS_NEWER) wait = 0;
    if (has_gains && order == MARKER_IS_TIED) wait = RAP_MIN(wait, TIE_WAIT);
    /* On S3, a marker that is written again within its second looks the same. So that second must
     * be over before the marker is spent. */
    int64_t least = group->marker->object->modified % RAP_SECOND ? 1 : RAP_SECOND;
    if (has_waited(self, first_seen(self, digest_group(group)), RAP_MAX(wait, least)))
        spend_marker(self, group);
    else
        hold_unsettled(self, group);
}

/* A job that has not written its marker may still move rows out of the folders that only lost
 * files, so under one marker those wait for all to be quiet. */
static void decide_without_new_marker(decision *self, const folder_group *group) {
    folder_group losers = {0};
    for (size_t i = 0; i < group->folders.count; i++) {
        changed_folder *folder = group->folders.items[i];
        if (folder->damaged || folder->problem) continue;
        if (folder->has_gains)
            hold_for_marker(self, folder);
        else
            *RAP_PUSH(self->arena, &losers.folders) = folder;
    }
    losers.marker = group->marker;
    if (losers.folders.count && !is_quiet(self, digest_group(group->marker ? group : &losers)))
        hold_unsettled(self, &losers);
    for (size_t i = 0; i < group->folders.count; i++) {
        const changed_folder *folder = group->folders.items[i];
        if (folder->damaged) defer(folder, !is_quiet(self, folder->digest));
    }
}

static void decide_group(decision *self, const folder_group *group) {
    rap_marker *marker = group->marker;
    if (marker && !marker->object)
        hold_lost(self, group);
    else if (marker && !self->look->is_watching)
        spend_marker(self, group);
    else if (has_new_marker(group))
        decide_with_new_marker(self, group);
    else if (!self->look->is_watching || !group->folders.count)
        return;
    else if (uses_markers(self))
        decide_without_new_marker(self, group);
    else if (!is_quiet(self, digest_group(group)))
        hold_unsettled(self, group);
}

static void decide_damage(decision *self, const changed_folder *folder) {
    const rap_marker *marker = rap_markers_nearest(&self->markers, folder->path);
    rap_damaged_folder damaged = {folder->path, folder->digest, folder->problem,
                                  self->look->ended + RETRY_INTERVAL};
    if (!folder->problem) damaged = *folder->damaged;
    if (is_damaged(folder) && !(marker && !marker->object))
        defer(folder, folder->problem || self->look->ended < damaged.retry);
    if (!is_deferred(folder)) return;
    *RAP_PUSH(self->arena, &self->after.damaged) = damaged;
    add_hold(self, folder->path, RAP_HOLD_UNREADABLE, damaged.problem);
}

static void decide_all(decision *self) {
    size_t count = self->markers.all.count;
    folder_group *groups = RAP_NEW(self->arena, folder_group, count + 1);
    for (size_t i = 0; i < count; i++) groups[i].marker = &self->markers.all.items[i];
    for (size_t i = 0; i < self->folders.count; i++) {
        changed_folder *folder = self->folders.items[i];
        const rap_marker *marker = rap_markers_nearest(&self->markers, folder->path);
        folder_group *group = marker ? &groups[marker - self->markers.all.items] : &groups[count];
        *RAP_PUSH(self->arena, &group->folders) = folder;
    }
    for (size_t i = 0; i <= count; i++) decide_group(self, &groups[i]);
    for (size_t i = 0; i < self->folders.count && self->look->is_watching; i++)
        if (self->folders.items[i]->problem || self->folders.items[i]->damaged)
            decide_damage(self, self->folders.items[i]);
}

/* ---- The whole source ---- */

static void find_folders(decision *self, const rap_source_state *before,
                         rap_file_change_list *changes) {
    GHashTable *by_path = rap_folder_table_new(self->arena);
    for (size_t i = 0; i < changes->count; i++) {
        rap_file_change *change = &changes->items[i];
        const char *path = rap_folder_of(self->arena, change->path);
        changed_folder *folder = g_hash_table_lookup(by_path, path);
        if (!folder) {
            folder = RAP_NEW(self->arena, changed_folder, 1);
            folder->path = path;
            folder->digest = digest_text(0, path);
            g_hash_table_insert(by_path, (char *)path, folder);
            *RAP_PUSH(self->arena, &self->folders) = folder;
        }
        *RAP_PUSH(self->arena, &folder->changes) = change;
        change->is_deferred = false;
        folder->digest += digest_change(change);
        folder->has_gains |= change->kind != RAP_FILE_REMOVED;
        folder->has_losses |= change->kind != RAP_FILE_ADDED;
        if (!folder->problem) folder->problem = change->problem;
    }
    for (size_t i = 0; i < before->damaged.count; i++) {
        changed_folder *folder = g_hash_table_lookup(by_path, before->damaged.items[i].folder);
        if (folder) folder->damaged = &before->damaged.items[i];
    }
}

/* Whether the changes that are not deferred remove files, and leave none. */
static bool leaves_nothing(const rap_listing *listing, const rap_file_change_list *changes) {
    size_t left = listing->files.count, removed = 0;
    for (const rap_file_change *at = changes->items; at && at < changes->items + changes->count;
         at++) {
        left -= at->is_deferred && at->kind == RAP_FILE_ADDED && at->object;
        left += at->is_deferred && at->kind == RAP_FILE_REMOVED;
        removed += !at->is_deferred && at->kind == RAP_FILE_REMOVED;
    }
    return removed && !left;
}

static int compare_holds(const void *a, const void *b) {
    const rap_hold *left = a, *right = b;
    int order = RAP_COMPARE(left->since, right->since);
    if (!order) order = strcmp(left->folder, right->folder);
    return order ? order : RAP_COMPARE(left->reason, right->reason);
}

static void sum_up(decision *self, const rap_file_change_list *changes) {
    rap_backlog *backlog = &self->after.backlog;
    for (size_t i = 0; i < changes->count; i++) {
        if (!changes->items[i].is_deferred) continue;
        int64_t since = first_seen(self, digest_change(&changes->items[i]));
        backlog->since = backlog->file_count++ ? RAP_MIN(backlog->since, since) : since;
    }
    rap_sort(backlog->holds.items, backlog->holds.count, sizeof(rap_hold), compare_holds);
    if (!backlog->holds.count && !backlog->next_look) self->after.sightings.count = 0;
    for (size_t i = 0; i < self->markers.all.count; i++) {
        const rap_marker *marker = &self->markers.all.items[i];
        *RAP_PUSH(self->arena, &self->after.markers) = (rap_known_marker){
            marker->folder, marker->spent, marker->above, !marker->object, marker->spent_at};
    }
}

/* A source with no files is taken to be on its way back, so all that is known of it stays. */
static void hold_empty(decision *self, const rap_source_state *before) {
    for (size_t i = 0; i < self->folders.count; i++) defer(self->folders.items[i], true);
    add_hold(self, ".", RAP_HOLD_EMPTY, "it has no files left");
    self->markers.all.count = 0;
    for (size_t i = 0; i < before->markers.count; i++)
        *RAP_PUSH(self->arena, &self->after.markers) = before->markers.items[i];
}

rap_source_state rap_settle_decide(const rap_source_look *look, const rap_source_state *before,
                                   rap_file_change_list *changes, rap_arena *arena) {
    const rap_listing *listing = look->listing;
    uint64_t source = digest_text(digest_text(0, listing->root), look->marker ? look->marker : "");
    uint64_t selection = digest_text(look->selection, listing->source);
    const rap_source_state unknown = {0};
    if (before->source != source) before = &unknown;
    g_autoptr(GHashTable) seen_before = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GHashTable) seen_now = g_hash_table_new(NULL, NULL);
    decision self = {.look = look,
                     .arena = arena,
                     .seen_before = seen_before,
                     .seen_now = seen_now,
                     .staging = rap_folder_table_new(arena),
                     .markers = rap_markers_find(listing, before, look->is_watching, arena),
                     .after = {.source = source, .selection = selection}};
    for (size_t i = 0; i < before->sightings.count; i++)
        g_hash_table_add(seen_before, &before->sightings.items[i]);
    for (size_t i = 0; i < listing->staging.count; i++)
        g_hash_table_add(self.staging, (char *)listing->staging.items[i]);
    for (size_t i = 0; i < self.markers.all.count && before->selection != selection; i++)
        self.markers.all.items[i].spent = rap_marker_writing(self.markers.all.items[i].spent);
    find_folders(&self, before, changes);

    if (!listing->files.count && changes->count && !look->allow_empty) {
        hold_empty(&self, before);
    } else {
        decide_all(&self);
        if (listing->files.count && leaves_nothing(listing, changes))
            for (size_t i = 0; i < self.folders.count; i++) defer(self.folders.items[i], true);
    }
    sum_up(&self, changes);
    return self.after;
}
