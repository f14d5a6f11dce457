#include "lib/rpc/server/crew.h"

#include "lib/base/context.h"
#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/base/pool.h"
#include "lib/base/vector.h"
#include "lib/rpc/core.h"

#include <pthread.h>
#include <unistd.h>

RAP_GAUGE(running_calls, "rap_rpc_running", "Calls whose handlers are running.");
RAP_GAUGE(queued_calls, "rap_rpc_queued", "Calls that wait for a handler.");
RAP_COUNTER(overloads, "rap_rpc_overloads_total", "Calls turned away by a full queue.");

enum { WATCHDOG_MICROSECONDS = 1000, MAX_LISTENERS = 8 };

/* After two jobs overlap, more are expected to for this long. */
static const int64_t crowd_memory = 5 * RAP_MILLISECOND;

typedef struct worker {
    rap_crew *crew;
    pthread_t thread;
    pthread_cond_t wake;
    bool is_idle;
    struct worker *next_idle;
} worker;

struct rap_crew {
    grpc_completion_queue *queue;
    size_t max_listeners;
    pthread_t watchdog;

    pthread_mutex_t lock; /* Guards the rest, and the lanes. */
    RAP_VECTOR(worker *) workers;
    worker *idle;
    size_t listeners; /* Threads that wait for events, or are on their way to. */
    int64_t crowded_until;
    bool went_unattended; /* Since the watchdog last looked. */
    pthread_cond_t watchdog_wake;
    bool is_stopping;
};

static void *work(void *state);

/* Adds a listener. If the system has no thread to give, the watchdog tries again. */
static void recruit(rap_crew *crew) {
    worker *next = crew->idle;
    if (next) {
        crew->idle = next->next_idle;
        next->is_idle = false;
        pthread_cond_signal(&next->wake);
    } else {
        next = rap_allocate_zeroed(1, sizeof *next);
        *next = (worker){.crew = crew, .wake = PTHREAD_COND_INITIALIZER};
        if (pthread_create(&next->thread, NULL, work, next) != 0) {
            free(next);
            return;
        }
        *RAP_PUSH(NULL, &crew->workers) = next;
    }
    crew->listeners++;
}

static bool is_crowded(const rap_crew *crew) {
    return rap_now() < crew->crowded_until;
}

static void stop_listening(rap_crew *crew, const rap_job *job) {
    if (--crew->listeners > 0) return;
    if (!job->is_quick || is_crowded(crew)) recruit(crew);
    if (crew->listeners > 0 || crew->went_unattended) return;
    crew->went_unattended = true;
    pthread_cond_signal(&crew->watchdog_wake);
}

static void enqueue(rap_lane *lane, rap_job *job) {
    job->next = NULL;
    *(lane->first ? &lane->last->next : &lane->first) = job;
    lane->last = job;
    lane->queued++;
    lane->queued_size += job->size;
    rap_metric_add(&queued_calls, 1);
}

static rap_job *dequeue(rap_lane *lane) {
    rap_job *job = lane->first;
    if (!job) return NULL;
    lane->first = job->next;
    lane->queued--;
    lane->queued_size -= job->size;
    rap_metric_add(&queued_calls, -1);
    return job;
}

rap_admission rap_crew_admit(rap_crew *crew, rap_job *job) {
    rap_lane *lane = job->lane;
    rap_admission admission = RAP_JOB_REFUSED;
    pthread_mutex_lock(&crew->lock);
    if (lane->running < lane->max_running) {
        if (lane->running++ > 0 && job->is_quick) crew->crowded_until = rap_now() + crowd_memory;
        rap_metric_add(&running_calls, 1);
        stop_listening(crew, job);
        admission = RAP_JOB_RUN;
    } else if (lane->queued < lane->max_queued &&
               lane->queued_size + job->size <= RAP_LANE_MAX_QUEUED_SIZE) {
        enqueue(lane, job);
        admission = RAP_JOB_QUEUED;
    } else {
        rap_metric_add(&overloads, 1);
    }
    pthread_mutex_unlock(&crew->lock);
    return admission;
}

static void listen_or_rest(worker *self) {
    rap_crew *crew = self->crew;
    if (crew->listeners < (is_crowded(crew) ? crew->max_listeners : 1)) {
        crew->listeners++;
        return;
    }
    self->is_idle = true;
    self->next_idle = crew->idle;
    crew->idle = self;
    while (self->is_idle && !crew->is_stopping) pthread_cond_wait(&self->wake, &crew->lock);
}

/* Runs a job and then its lane's queue, and returns as a listener. */
static void run_jobs(worker *self, rap_job *job) {
    rap_crew *crew = self->crew;
    rap_lane *lane = job->lane;
    while (job) {
        job->run(job);
        pthread_mutex_lock(&crew->lock);
        job = dequeue(lane);
        if (!job) {
            lane->running--;
            rap_metric_add(&running_calls, -1);
            listen_or_rest(self);
        }
        pthread_mutex_unlock(&crew->lock);
    }
}

static void *work(void *state) {
    worker *self = state;
    for (;;) {
        grpc_event next = grpc_completion_queue_next(self->crew->queue,
                                                     gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
        if (next.type == GRPC_QUEUE_SHUTDOWN) return NULL;
        rap_event *event = rap_rpc_tag_acquire(next.tag);
        rap_job *job = event->handle(event, next.success);
        if (job) run_jobs(self, job);
    }
}

static void *watch(void *state) {
    rap_crew *crew = state;
    pthread_mutex_lock(&crew->lock);
    while (!crew->is_stopping) {
        if (!crew->went_unattended) {
            pthread_cond_wait(&crew->watchdog_wake, &crew->lock);
            continue;
        }
        pthread_mutex_unlock(&crew->lock);
        usleep(WATCHDOG_MICROSECONDS);
        pthread_mutex_lock(&crew->lock);
        if (crew->listeners == 0 && !crew->is_stopping) recruit(crew);
        crew->went_unattended = crew->listeners == 0;
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

rap_crew *rap_crew_new(grpc_completion_queue *queue) {
    rap_crew *crew = rap_allocate(sizeof *crew);
    *crew = (rap_crew){.queue = queue,
                       .max_listeners = RAP_MIN(rap_pool_width(), MAX_LISTENERS),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .watchdog_wake = PTHREAD_COND_INITIALIZER};
    return crew;
}

void rap_crew_start(rap_crew *crew) {
    pthread_mutex_lock(&crew->lock);
    recruit(crew);
    if (crew->listeners == 0 || pthread_create(&crew->watchdog, NULL, watch, crew) != 0) {
        RAP_LOG(RAP_LOG_ERROR, NULL, "cannot start a thread");
        abort();
    }
    pthread_mutex_unlock(&crew->lock);
}

void rap_crew_free(rap_crew *crew) {
    pthread_mutex_lock(&crew->lock);
    crew->is_stopping = true;
    pthread_cond_signal(&crew->watchdog_wake);
    for (worker *idle = crew->idle; idle; idle = idle->next_idle) pthread_cond_signal(&idle->wake);
    pthread_mutex_unlock(&crew->lock);

    grpc_completion_queue_shutdown(crew->queue);
    pthread_join(crew->watchdog, NULL);
    for (size_t i = 0; i < crew->workers.count; i++)
        pthread_join(crew->workers.items[i]->thread, NULL);
    for (size_t i = 0; i < crew->workers.count; i++) free(crew->workers.items[i]);
    free(crew->workers.items);
    free(crew);
}
