#include "fetcher/budget.h"

#include "lib/base/bytes.h"
#include "lib/base/memory.h"

#include <glib.h>
#include <pthread.h>
#include <time.h>

/* Amounts up to this share of the total are bounded well enough by the number of threads. */
enum { SMALL_SHARE = 256 };

struct rap_budget {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t total;
    uint64_t taken;
    GQueue waiters;
};

rap_budget *rap_budget_new(uint64_t total) {
    rap_budget *budget = rap_allocate_zeroed(1, sizeof *budget);
    pthread_mutex_init(&budget->lock, NULL);
    pthread_cond_init(&budget->changed, NULL);
    budget->total = total;
    return budget;
}

void rap_budget_free(rap_budget *budget) {
    pthread_cond_destroy(&budget->changed);
    pthread_mutex_destroy(&budget->lock);
    free(budget);
}

static uint64_t charge_for(const rap_budget *budget, uint64_t size) {
    return size <= budget->total / SMALL_SHARE ? 0 : RAP_MIN(size, budget->total);
}

static void wait_briefly(rap_budget *budget) {
    int64_t until = rap_unix_now() + 20 * RAP_MILLISECOND;
    struct timespec time = {until / RAP_SECOND, until % RAP_SECOND};
    pthread_cond_timedwait(&budget->changed, &budget->lock, &time);
}

rap_status rap_budget_take(rap_budget *budget, const rap_context *context, uint64_t size) {
    uint64_t charge = charge_for(budget, size);
    if (charge == 0) return RAP_OK;
    rap_status status = RAP_OK;
    GList turn = {0};
    pthread_mutex_lock(&budget->lock);
    g_queue_push_tail_link(&budget->waiters, &turn);
    while (!status && (budget->waiters.head != &turn || budget->taken + charge > budget->total)) {
        wait_briefly(budget);
        status = rap_context_check(context);
    }
    g_queue_unlink(&budget->waiters, &turn);
    if (!status) budget->taken += charge;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
    return status;
}

void rap_budget_give(rap_budget *budget, uint64_t size) {
    uint64_t charge = charge_for(budget, size);
    if (charge == 0) return;
    pthread_mutex_lock(&budget->lock);
    budget->taken -= charge;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}
