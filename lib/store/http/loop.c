#include "lib/store/http/loop.h"

#include "lib/base/context.h"
#include "lib/base/vector.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { EVENTS_PER_TURN = 32 };

struct rap_http_loop {
    CURLM *multi;
    int poller;
    int waker;
    int64_t timer; /* When libcurl wants to be called, or 0. */
    RAP_VECTOR(CURL *) idle_handles;
};

static int watch_socket(CURL *handle, curl_socket_t socket, int wanted, void *state,
                        void *is_watched) {
    (void)handle;
    rap_http_loop *loop = state;
    struct epoll_event event = {.events = (wanted & CURL_POLL_IN ? EPOLLIN : 0) |
                                          (wanted & CURL_POLL_OUT ? EPOLLOUT : 0),
                                .data.fd = socket};
    int operation = wanted == CURL_POLL_REMOVE ? EPOLL_CTL_DEL
                    : is_watched               ? EPOLL_CTL_MOD
                                               : EPOLL_CTL_ADD;
    /* The kernel forgets a socket that was closed, even if its number is in use again. */
    if (epoll_ctl(loop->poller, operation, socket, &event) != 0 && operation == EPOLL_CTL_MOD)
        epoll_ctl(loop->poller, EPOLL_CTL_ADD, socket, &event);
    if (operation == EPOLL_CTL_ADD) curl_multi_assign(loop->multi, socket, loop);
    return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *state) {
    (void)multi;
    rap_http_loop *loop = state;
    loop->timer = milliseconds < 0 ? 0 : rap_now() + milliseconds * RAP_MILLISECOND;
    return 0;
}

/* The usual soft limit of 1,024 is less than the connections to two stores. */
static void allow_more_descriptors(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

rap_status rap_http_loop_open(unsigned connections, rap_http_loop **out) {
    allow_more_descriptors();
    CURLM *multi = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;
    if (!multi) return rap_fail(RAP_INTERNAL, "cannot start libcurl");

    rap_http_loop *loop = rap_allocate(sizeof *loop);
    *loop = (rap_http_loop){.multi = multi,
                            .poller = epoll_create1(EPOLL_CLOEXEC),
                            .waker = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    *out = loop;
    struct epoll_event event = {.events = EPOLLIN, .data.fd = loop->waker};
    if (epoll_ctl(loop->poller, EPOLL_CTL_ADD, loop->waker, &event) != 0)
        return rap_fail_errno(errno, "cannot start the HTTP client");

    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, loop);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, loop);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)connections);
    return RAP_OK;
}

CURL *rap_http_loop_take_handle(rap_http_loop *loop) {
    if (loop->idle_handles.count) return loop->idle_handles.items[--loop->idle_handles.count];
    CURL *handle = curl_easy_init();
    if (!handle) abort();
    return handle;
}

void rap_http_loop_add(rap_http_loop *loop, CURL *handle) {
    if (curl_multi_add_handle(loop->multi, handle) != CURLM_OK) abort();
}

void rap_http_loop_remove(rap_http_loop *loop, CURL *handle) {
    curl_multi_remove_handle(loop->multi, handle);
    curl_easy_reset(handle);
    *RAP_PUSH(NULL, &loop->idle_handles) = handle;
}

static int milliseconds_to_wait(const rap_http_loop *loop) {
    if (!loop->timer) return -1;
    int64_t left = RAP_MIN(loop->timer - rap_now(), 60 * RAP_SECOND);
    return left <= 0 ? 0 : (int)((left + RAP_MILLISECOND - 1) / RAP_MILLISECOND);
}

static void report_ended(rap_http_loop *loop, void (*ended)(CURL *, CURLcode)) {
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(loop->multi, &left));)
        if (message->msg == CURLMSG_DONE) ended(message->easy_handle, message->data.result);
}

void rap_http_loop_turn(rap_http_loop *loop, void (*ended)(CURL *handle, CURLcode result)) {
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(loop->poller, events, EVENTS_PER_TURN, milliseconds_to_wait(loop));
    int running;
    for (int i = 0; i < count; i++) {
        eventfd_t wakes;
        int ready = (events[i].events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
                    (events[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
                    (events[i].events & EPOLLERR ? CURL_CSELECT_IN | CURL_CSELECT_OUT : 0);
        if (events[i].data.fd == loop->waker)
            eventfd_read(loop->waker, &wakes);
        else
            curl_multi_socket_action(loop->multi, events[i].data.fd, ready, &running);
        report_ended(loop, ended);
    }
    if (loop->timer && loop->timer <= rap_now()) {
        curl_multi_socket_action(loop->multi, CURL_SOCKET_TIMEOUT, 0, &running);
        /* libcurl does not repeat a time that it has given, even if it was called too early. */
        long milliseconds = -1;
        curl_multi_timeout(loop->multi, &milliseconds);
        set_timer(loop->multi, milliseconds, loop);
        report_ended(loop, ended);
    }
}

void rap_http_loop_wake(rap_http_loop *loop) {
    eventfd_write(loop->waker, 1);
}
