/* A run is its entries one after another:
 *
 *     varint key size    0 repeats the key before
 *     varint entry size
 *     varint ordinal
 *     varint first piece
 *     key, entry
 */
#include "builder/index/spill.h"

#include "lib/base/reader.h"

#include <errno.h>
#include <glib.h>
#include <stdatomic.h>
#include <unistd.h>

#define MAX_HEAD_SIZE 20
#define ORDER_SIZE 10
#define WRITE_SIZE ((size_t)256 << 10)
#define MIN_READ_SIZE ((size_t)4 << 10)
#define MAX_READ_SIZE ((size_t)256 << 10)

struct rap_spill {
    int descriptor;
    _Atomic uint64_t end;
};

static rap_status fail(int number, const char *verb) {
    rap_status status =
        rap_fail_errno(number, "cannot %s a temporary file in %s", verb, g_get_tmp_dir());
    return rap_status_with_hint(status, "set TMPDIR to a folder with more room, or raise --memory");
}

rap_status rap_spill_open(rap_spill **out) {
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "rap-spill-XXXXXX", NULL);
    int descriptor = g_mkstemp(path);
    if (descriptor < 0) return fail(errno, "make");
    unlink(path);
    *out = rap_allocate_zeroed(1, sizeof **out);
    (*out)->descriptor = descriptor;
    return RAP_OK;
}

void rap_spill_free(rap_spill *spill) {
    if (spill) close(spill->descriptor);
    free(spill);
}

static rap_status write_at(const rap_spill *spill, uint64_t offset, rap_bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size =
            pwrite(spill->descriptor, bytes.data + done, bytes.size - done, (off_t)(offset + done));
        if (size < 0 && errno != EINTR) return fail(errno, "write");
        done += (size_t)RAP_MAX(size, 0);
    }
    return RAP_OK;
}

rap_status rap_spill_append(rap_spill *spill, rap_bytes bytes) {
    return write_at(spill, atomic_fetch_add(&spill->end, bytes.size), bytes);
}

rap_status rap_spill_read(const rap_spill *spill, uint64_t offset, size_t size, uint8_t *into) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(spill->descriptor, into + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) return fail(got ? errno : EIO, "read");
        done += (size_t)got;
    }
    return RAP_OK;
}

rap_spill_writer rap_spill_writer_start(rap_spill *spill, size_t count, size_t size) {
    /* The room that goes unused is a hole in the file. */
    uint64_t offset = atomic_fetch_add(&spill->end, size + count * ORDER_SIZE);
    return (rap_spill_writer){.spill = spill, .written = {offset, 0}};
}

static rap_status flush(rap_spill_writer *writer) {
    RAP_TRY(write_at(writer->spill, writer->written.offset + writer->written.size,
                     rap_buffer_bytes(&writer->pending)));
    writer->written.size += writer->pending.size;
    writer->pending.size = 0;
    return RAP_OK;
}

rap_status rap_spill_writer_add(void *writer, const rap_sorted_entry *entry) {
    rap_spill_writer *self = writer;
    rap_bytes key = entry->key;
    if (rap_bytes_equal(key, rap_buffer_bytes(&self->last_key))) {
        key.size = 0;
    } else {
        self->last_key.size = 0;
        rap_buffer_put_bytes(&self->last_key, key);
    }
    rap_buffer_put_varint(&self->pending, key.size);
    rap_buffer_put_varint(&self->pending, entry->entry.size);
    rap_buffer_put_varint(&self->pending, entry->order >> 32);
    rap_buffer_put_varint(&self->pending, (uint32_t)entry->order);
    rap_buffer_put_bytes(&self->pending, key);
    rap_buffer_put_bytes(&self->pending, entry->entry);
    return self->pending.size >= WRITE_SIZE ? flush(self) : RAP_OK;
}

rap_status rap_spill_writer_end(rap_spill_writer *writer) {
    rap_status status = flush(writer);
    rap_buffer_free(&writer->pending);
    rap_buffer_free(&writer->last_key);
    return status;
}

typedef struct {
    const rap_spill *spill;
    size_t read_size;
    rap_range unread;
    rap_buffer window;
    size_t at;
    rap_buffer key;
    rap_sorted_entry current;
} cursor;

static void free_cursor(void *object) {
    cursor *self = object;
    rap_buffer_free(&self->window);
    rap_buffer_free(&self->key);
}

/* Has the window hold `size` bytes from `at`, or all that the run has left. */
static rap_status fill(cursor *self, size_t size) {
    size_t held = self->window.size - self->at;
    if (held >= size || !self->unread.size) return RAP_OK;
    if (held) memmove(self->window.data, self->window.data + self->at, held);
    self->window.size = held;
    self->at = 0;
    size_t wanted = RAP_MAX(size - held, self->read_size);
    wanted = RAP_MIN(wanted, self->unread.size);
    RAP_TRY(rap_spill_read(self->spill, self->unread.offset, wanted,
                           rap_buffer_extend(&self->window, wanted)));
    self->unread.offset += wanted;
    self->unread.size -= wanted;
    return RAP_OK;
}

static bool has_next(const cursor *self) {
    return self->at < self->window.size || self->unread.size;
}

static rap_status advance(cursor *self) {
    RAP_TRY(fill(self, MAX_HEAD_SIZE));
    rap_reader head =
        rap_reader_of(rap_bytes_of(self->window.data + self->at, self->window.size - self->at));
    size_t key_size = (uint32_t)rap_reader_varint(&head);
    size_t entry_size = (uint32_t)rap_reader_varint(&head);
    uint64_t ordinal = rap_reader_varint(&head);
    self->current.order = ordinal << 32 | rap_reader_varint(&head);
    self->at = (size_t)(head.at - self->window.data);
    RAP_TRY(fill(self, key_size + entry_size));
    if (head.failed || self->window.size - self->at < key_size + entry_size)
        return fail(EIO, "read");
    if (key_size) {
        self->key.size = 0;
        rap_buffer_put(&self->key, self->window.data + self->at, key_size);
        self->current.key = rap_buffer_bytes(&self->key);
    }
    self->current.entry = rap_bytes_of(self->window.data + self->at + key_size, entry_size);
    self->at += key_size + entry_size;
    return RAP_OK;
}

static bool comes_before(const cursor *a, const cursor *b) {
    int order = rap_bytes_compare(a->current.key, b->current.key);
    return order ? order < 0 : a->current.order < b->current.order;
}

static void sift_down(cursor **heap, size_t count, size_t at) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && comes_before(heap[child + 1], heap[child])) child++;
        if (!comes_before(heap[child], heap[at])) return;
        cursor *moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

rap_status rap_spill_merge(const rap_spill *spill, const rap_range *runs, size_t count,
                           size_t memory, rap_sorted_visitor visit, void *state) {
    RAP_ARENA(arena);
    cursor **heap = RAP_NEW(&arena, cursor *, count);
    size_t live = 0;
    for (size_t i = 0; i < count; i++) {
        if (!runs[i].size) continue;
        cursor *run = heap[live++] = RAP_NEW(&arena, cursor, 1);
        rap_arena_defer(&arena, free_cursor, run);
        run->spill = spill;
        run->read_size = RAP_MIN(RAP_MAX(memory / count, MIN_READ_SIZE), MAX_READ_SIZE);
        run->unread = runs[i];
        RAP_TRY(advance(run));
    }
    for (size_t i = live / 2; i-- > 0;) sift_down(heap, live, i);
    while (live) {
        RAP_TRY(visit(state, &heap[0]->current));
        if (has_next(heap[0]))
            RAP_TRY(advance(heap[0]));
        else
            heap[0] = heap[--live];
        sift_down(heap, live, 0);
    }
    return RAP_OK;
}
