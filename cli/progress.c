#include "cli/progress.h"

#include "lib/base/context.h"
#include "lib/base/text.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_CELLS = 24, DEFAULT_COLUMNS = 80 };
static const int64_t redraw_interval = 100 * RAP_MILLISECOND;

struct rap_progress {
    bool on_terminal;
    _Atomic int64_t next_draw;
    pthread_mutex_t lock;
    bool drawn;
};

rap_progress *rap_progress_new(void) {
    rap_progress *progress = rap_allocate_zeroed(1, sizeof *progress);
    progress->on_terminal = isatty(STDERR_FILENO);
    pthread_mutex_init(&progress->lock, NULL);
    return progress;
}

static int terminal_columns(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : DEFAULT_COLUMNS;
}

static void put_bar(rap_buffer *line, uint64_t done, uint64_t total) {
    int filled = (int)((double)RAP_MIN(done, total) / (double)total * BAR_CELLS);
    rap_buffer_put_text(line, " [");
    for (int i = 0; i < BAR_CELLS; i++) rap_buffer_put_u8(line, i < filled ? '=' : ' ');
    rap_buffer_put_u8(line, ']');
}

static void put_amounts(rap_buffer *line, uint64_t done, uint64_t total, const char *unit) {
    if (strcmp(unit, "bytes") == 0) {
        rap_buffer_format(line, " %s", rap_text_size(done).text);
        if (total) rap_buffer_format(line, "/%s", rap_text_size(total).text);
        return;
    }
    rap_buffer_format(line, " %" PRIu64, done);
    if (total) rap_buffer_format(line, "/%" PRIu64, total);
    rap_buffer_format(line, " %s", unit);
}

void rap_progress_update(rap_progress *progress, const char *stage, uint64_t done, uint64_t total,
                         const char *unit) {
    if (!progress->on_terminal) return;
    int64_t now = rap_now(), due = progress->next_draw;
    if (now < due) return;
    if (!atomic_compare_exchange_strong(&progress->next_draw, &due, now + redraw_interval)) return;

    RAP_BUFFER(line);
    rap_text_put_printable(&line, rap_bytes_of_text(stage));
    if (total) put_bar(&line, done, total);
    put_amounts(&line, done, total, unit ? unit : "");
    pthread_mutex_lock(&progress->lock);
    fprintf(stderr, "\r%.*s\033[K", terminal_columns() - 1, rap_buffer_text(&line));
    progress->drawn = true;
    pthread_mutex_unlock(&progress->lock);
}

void rap_progress_clear(rap_progress *progress) {
    pthread_mutex_lock(&progress->lock);
    if (progress->drawn) fputs("\r\033[K", stderr);
    progress->drawn = false;
    pthread_mutex_unlock(&progress->lock);
}

void rap_progress_free(rap_progress *progress) {
    if (!progress) return;
    rap_progress_clear(progress);
    pthread_mutex_destroy(&progress->lock);
    free(progress);
}
