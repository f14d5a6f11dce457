#include "cli/status/problems.h"

#include "cli/progress.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

typedef struct {
    pthread_mutex_t lock;
    const char *label;
    uint64_t most;
    uint64_t *count;
    rap_progress *bar;
    char *last_hint;
} problem_printer;

static void print_problem(void *state, rap_status problem) {
    problem_printer *self = state;
    const char *hint = rap_status_hint(problem);
    pthread_mutex_lock(&self->lock);
    if (++*self->count <= self->most) {
        rap_progress_clear(self->bar);
        fprintf(stderr, "%s: %s\n", self->label, rap_status_message(problem));
        if (hint && (!self->last_hint || strcmp(hint, self->last_hint) != 0)) {
            fprintf(stderr, "hint: %s\n", hint);
            free(self->last_hint);
            self->last_hint = rap_text_copy(hint);
        }
    }
    pthread_mutex_unlock(&self->lock);
    rap_status_free(problem);
}

static void show_progress(void *state, const char *stage, uint64_t done, uint64_t total,
                          const char *unit) {
    rap_progress_update(((problem_printer *)state)->bar, stage, done, total, unit);
}

static void free_printer(void *object) {
    problem_printer *self = object;
    rap_progress_free(self->bar);
    free(self->last_hint);
}

rap_verify_observer rap_problems_printer(const char *label, uint64_t most, uint64_t *count,
                                         rap_arena *arena) {
    problem_printer *self = RAP_NEW(arena, problem_printer, 1);
    *count = 0;
    *self =
        (problem_printer){PTHREAD_MUTEX_INITIALIZER, label, most, count, rap_progress_new(), NULL};
    rap_arena_defer(arena, free_printer, self);
    return (rap_verify_observer){print_problem, show_progress, self};
}

void rap_problems_finish(const rap_verify_observer *printer) {
    const problem_printer *self = printer->state;
    rap_progress_clear(self->bar);
    if (*self->count > self->most)
        fprintf(stderr, "and %" PRIu64 " more\n", *self->count - self->most);
}
