/* A transfer is one request on the wire, and a call is one caller's interest in it.
 *
 * 1. One lock guards every queue, transfer, call and mailbox. libcurl is called without it, and
 *    only by the transport's thread.
 * 2. A body is copied to the callers' memory under the lock, so freeing a call never waits.
 * 3. A transfer lives while it has a call or is running. One that runs with no call is in the
 *    `abandoned` queue.
 */
#include "lib/store/http/transport.h"

#include "lib/base/context.h"
#include "lib/base/metrics.h"
#include "lib/store/http/loop.h"
#include "lib/store/settings.h"

#include <glib.h>
#include <pthread.h>
#include <signal.h>

enum {
    USUAL_CONNECTIONS = 512,
    MOST_CONNECTIONS = 16384,
    CONNECT_SECONDS = 10,
    STALL_SECONDS = 30,
    RECEIVE_BUFFER_SIZE = 120 << 10,
    MAX_ERROR_BODY_SIZE = 64 << 10,
    MAX_HEADERS_SIZE = 256 << 10,
};

RAP_COUNTER(sent, "rap_store_requests_total", "HTTP requests sent, with retries and hedges.");
RAP_COUNTER(shared, "rap_store_shared_reads_total", "Reads that joined an equal one in flight.");
RAP_HISTOGRAM(request_time, "rap_store_request_seconds", "The time that HTTP requests took.");

typedef struct {
    GQueue queued;
    unsigned running;
} host;

typedef struct {
    enum { QUEUED, RUNNING, ENDED } state;
    GList link; /* In its host's queue, or in `abandoned`. */
    host *host;
    GQueue calls;
    const char *share_key;

    rap_arena arena;
    rap_http_request request; /* Its `into` tells only whether the calls have one. */
    struct curl_slist *header_lines;
    CURL *handle;

    int64_t started;
    int64_t last_active;
    rap_buffer headers;
    rap_buffer body;
    rap_http_reply reply;
} transfer;

struct rap_http_call {
    GList transfer_link;
    GList mailbox_link;
    bool is_in_mailbox;
    transfer *transfer;
    rap_http_mailbox *mailbox;
    uint8_t *into;
    void *owner;
};

struct rap_http_mailbox {
    pthread_cond_t has_mail;
    GQueue ended;
};

static struct {
    pthread_mutex_t lock;
    pthread_t thread;
    rap_status failed_to_start;
    rap_http_loop *loop;
    unsigned connections;
    const char *trusted_certificates;
    GHashTable *hosts;     /* By scheme, name and port. */
    GHashTable *shareable; /* Transfers that have not ended, by their share key. */
    GQueue abandoned;
    bool is_awake; /* The thread will look at the queues before it next waits. */
    bool is_stopping;
} transport = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock(void) {
    pthread_mutex_lock(&transport.lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&transport.lock);
}

static void wake_thread(void) {
    if (!transport.is_awake) rap_http_loop_wake(transport.loop);
    transport.is_awake = true;
}

static void free_transfer(transfer *work) {
    rap_buffer_free(&work->headers);
    rap_buffer_free(&work->body);
    rap_arena_free(&work->arena);
    free(work);
}

static void stop_sharing(transfer *work) {
    if (work->share_key) g_hash_table_remove(transport.shareable, work->share_key);
    work->share_key = NULL;
}

/* ---- The transport's thread ---- */

static void put_trimmed(rap_buffer *out, const char *start, const char *end) {
    while (start < end && g_ascii_isspace(*start)) start++;
    while (start < end && g_ascii_isspace(end[-1])) end--;
    rap_buffer_put(out, start, strnlen(start, (size_t)(end - start)));
    rap_buffer_put_u8(out, 0);
}

static size_t take_header(char *line, size_t one, size_t size, void *state) {
    (void)one;
    transfer *work = state;
    const char *colon = memchr(line, ':', size);
    if (size > 5 && memcmp(line, "HTTP/", 5) == 0) {
        work->headers.size = 0; /* Those before belong to a proxy or an interim reply. */
    } else if (colon && g_ascii_isalnum(line[0])) {
        put_trimmed(&work->headers, line, colon);
        put_trimmed(&work->headers, colon + 1, line + size);
    }
    return work->headers.size <= MAX_HEADERS_SIZE ? size : 0;
}

static void note_status(transfer *work) {
    long status = 0;
    if (work->reply.status) return;
    curl_easy_getinfo(work->handle, CURLINFO_RESPONSE_CODE, &status);
    work->reply.status = (int)status;
}

static size_t take_body(char *data, size_t one, size_t size, void *state) {
    (void)one;
    transfer *work = state;
    note_status(work);
    bool is_success = rap_http_succeeded(&work->reply);
    uint64_t limit = is_success ? work->request.limit : MAX_ERROR_BODY_SIZE;
    work->reply.is_too_long = size > limit - work->reply.size;
    if (work->reply.is_too_long) return 0;

    bool is_direct = is_success && work->request.into;
    if (!is_direct) rap_buffer_put(&work->body, data, size);
    int64_t now = rap_now();
    lock();
    for (GList *at = is_direct ? work->calls.head : NULL; at; at = at->next)
        memcpy(((rap_http_call *)at->data)->into + work->reply.size, data, size);
    work->reply.size += size;
    work->last_active = now;
    unlock();
    return size;
}

static void set_method(CURL *handle, const rap_http_request *request) {
    if (strcmp(request->method, "GET") == 0) return;
    if (strcmp(request->method, "HEAD") == 0) {
        curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
        return;
    }
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    if (strcmp(request->method, "DELETE") == 0) return;
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS,
                     request->body.size ? (const char *)request->body.data : "");
}

static void set_tls(CURL *handle) {
    /* Waiting for the first handshake lets HTTP/2 carry the other requests on its connection. With
     * no folder of certificates, libcurl parses the bundle once instead of for each connection. */
    curl_easy_setopt(handle, CURLOPT_PIPEWAIT, 1L);
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    if (transport.trusted_certificates)
        curl_easy_setopt(handle, CURLOPT_CAINFO, transport.trusted_certificates);
}

static void run_transfer(transfer *work) {
    CURL *handle = work->handle = rap_http_loop_take_handle(transport.loop);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, work);
    curl_easy_setopt(handle, CURLOPT_URL, work->request.url);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, work->header_lines);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, work);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, work);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_SIZE);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    if (work->request.bypass_proxy) curl_easy_setopt(handle, CURLOPT_PROXY, "");
    if (g_str_has_prefix(work->request.url, "https:")) set_tls(handle);
    set_method(handle, &work->request);
    rap_metric_add(&sent, 1);
    rap_http_loop_add(transport.loop, handle);
}

static bool is_lasting(CURLcode result) {
    return result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL ||
           result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE ||
           result == CURLE_WRITE_ERROR;
}

static void complete_reply(transfer *work, CURLcode result) {
    rap_http_reply *reply = &work->reply;
    note_status(work);
    reply->headers = rap_buffer_text(&work->headers);
    reply->body = rap_bytes_of(rap_buffer_text(&work->body), work->body.size);
    if (result != CURLE_OK && !reply->is_too_long) reply->failure = curl_easy_strerror(result);
    reply->may_retry = !is_lasting(result);

    curl_off_t asked = 0, answered = 0, total = 0;
    curl_easy_getinfo(work->handle, CURLINFO_PRETRANSFER_TIME_T, &asked);
    curl_easy_getinfo(work->handle, CURLINFO_STARTTRANSFER_TIME_T, &answered);
    curl_easy_getinfo(work->handle, CURLINFO_TOTAL_TIME_T, &total);
    reply->latency = (answered - asked) * 1000;
    reply->duration = (total - answered) * 1000;
    rap_metric_observe(&request_time, total * 1000);
}

static void end_transfer(transfer *work) {
    rap_http_loop_remove(transport.loop, work->handle);
    lock();
    work->state = ENDED;
    work->host->running--;
    stop_sharing(work);
    for (GList *at = work->calls.head; at; at = at->next) {
        rap_http_call *call = at->data;
        call->is_in_mailbox = true;
        g_queue_push_tail_link(&call->mailbox->ended, &call->mailbox_link);
        pthread_cond_signal(&call->mailbox->has_mail);
    }
    if (!work->calls.length) {
        g_queue_unlink(&transport.abandoned, &work->link);
        free_transfer(work);
    }
    unlock();
}

static void handle_ended(CURL *handle, CURLcode result) {
    char *work;
    curl_easy_getinfo(handle, CURLINFO_PRIVATE, &work);
    complete_reply((transfer *)work, result);
    end_transfer((transfer *)work);
}

static transfer *take_runnable(void) {
    GHashTableIter hosts;
    g_hash_table_iter_init(&hosts, transport.hosts);
    for (void *value; g_hash_table_iter_next(&hosts, NULL, &value);) {
        host *to = value;
        if (!to->queued.length || to->running >= transport.connections) continue;
        transfer *work = g_queue_pop_head_link(&to->queued)->data;
        work->state = RUNNING;
        work->started = work->last_active = rap_now();
        to->running++;
        return work;
    }
    return NULL;
}

static void *run_thread(void *unused) {
    for (;;) {
        lock();
        transfer *abandoned = g_queue_peek_head(&transport.abandoned);
        transfer *runnable = abandoned ? NULL : take_runnable();
        transport.is_awake = abandoned || runnable;
        bool is_stopping = transport.is_stopping;
        unlock();
        if (is_stopping) return unused;
        if (abandoned)
            end_transfer(abandoned);
        else if (runnable)
            run_transfer(runnable);
        else
            rap_http_loop_turn(transport.loop, handle_ended);
    }
}

/* OpenSSL frees its state at exit, and no transfer may use it then. */
static void stop_thread(void) {
    lock();
    transport.is_stopping = true;
    wake_thread();
    unlock();
    pthread_join(transport.thread, NULL);
}

static void start_thread(void) {
    transport.connections =
        rap_setting_count("RAP_STORE_CONNECTIONS", USUAL_CONNECTIONS, MOST_CONNECTIONS);
    const char *bundle = rap_setting("AWS_CA_BUNDLE");
    transport.trusted_certificates = bundle ? bundle : rap_setting("SSL_CERT_FILE");
    transport.hosts = g_hash_table_new(g_str_hash, g_str_equal);
    transport.shareable = g_hash_table_new(g_str_hash, g_str_equal);
    transport.failed_to_start = rap_http_loop_open(2 * transport.connections, &transport.loop);
    if (transport.failed_to_start) return;

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(&transport.thread, NULL, run_thread, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (number) {
        transport.failed_to_start = rap_fail_errno(number, "cannot start the HTTP client");
        return;
    }
    pthread_setname_np(transport.thread, "rap-http");
    atexit(stop_thread);
}

/* ---- Callers ---- */

static void add_header_line(transfer *work, const char *name, const char *value) {
    struct curl_slist *line = RAP_NEW(&work->arena, struct curl_slist, 1);
    line->data = RAP_NEW_RAW(&work->arena, char, strlen(name) + strlen(value) + 3);
    stpcpy(stpcpy(stpcpy(line->data, name), value[0] ? ": " : ":"), value);
    line->next = work->header_lines;
    work->header_lines = line;
}

static transfer *new_transfer(const rap_http_request *request) {
    transfer *work = rap_allocate_zeroed(1, sizeof *work);
    work->link.data = work;
    work->request = *request;
    work->request.method = rap_arena_text(&work->arena, rap_bytes_of_text(request->method));
    work->request.url = rap_arena_text(&work->arena, rap_bytes_of_text(request->url));
    work->request.body = rap_arena_copy(&work->arena, request->body);
    for (size_t i = 0; i < request->headers.count; i++)
        add_header_line(work, request->headers.items[i].name, request->headers.items[i].value);
    add_header_line(work, "user-agent", "rap/" RAP_VERSION);
    if (request->body.size) add_header_line(work, "expect", ""); /* It would cost a round trip. */
    return work;
}

static host *host_of(transfer *work) {
    const char *url = work->request.url, *mark = strstr(url, "://");
    size_t size = mark ? (size_t)(mark + 3 - url) + strcspn(mark + 3, "/?") : 0;
    const char *name = rap_arena_text(&work->arena, rap_bytes_of(url, size));
    host *found = g_hash_table_lookup(transport.hosts, name);
    if (found) return found;
    found = rap_allocate_zeroed(1, sizeof *found);
    g_hash_table_insert(transport.hosts, rap_text_copy(name), found);
    return found;
}

static void enqueue(transfer *work, rap_http_call_options options) {
    if (options.share_key) {
        work->share_key = rap_arena_text(&work->arena, rap_bytes_of_text(options.share_key));
        g_hash_table_insert(transport.shareable, (char *)work->share_key, work);
    }
    work->host = host_of(work);
    if (options.is_urgent)
        g_queue_push_head_link(&work->host->queued, &work->link);
    else
        g_queue_push_tail_link(&work->host->queued, &work->link);
    wake_thread();
}

/* A call that joins late gets what has come so far from one that was there. */
static void catch_up(const transfer *work, uint8_t *into) {
    const rap_http_call *earlier = work->calls.head->data;
    if (work->reply.size && rap_http_succeeded(&work->reply))
        memmove(into, earlier->into, work->reply.size);
    rap_metric_add(&shared, 1);
}

static rap_status check_headers(const rap_http_headers *headers) {
    for (size_t i = 0; i < headers->count; i++)
        if (strpbrk(headers->items[i].value, "\r\n"))
            return rap_fail(RAP_INVALID_ARGUMENT, "the value for the %s header has a line break",
                            headers->items[i].name);
    return RAP_OK;
}

rap_status rap_http_call_start(rap_http_mailbox *mailbox, const rap_http_request *request,
                               rap_http_call_options options, rap_http_call **out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_thread);
    RAP_TRY(rap_status_copy(transport.failed_to_start));
    RAP_TRY(check_headers(&request->headers));

    transfer *fresh = new_transfer(request);
    rap_http_call *call = *out = rap_allocate(sizeof *call);
    *call = (rap_http_call){.transfer_link.data = call,
                            .mailbox_link.data = call,
                            .mailbox = mailbox,
                            .into = request->into,
                            .owner = options.owner};
    lock();
    transfer *equal =
        options.share_key ? g_hash_table_lookup(transport.shareable, options.share_key) : NULL;
    if (equal)
        catch_up(equal, call->into);
    else
        enqueue(fresh, options);
    call->transfer = equal ? equal : fresh;
    g_queue_push_tail_link(&call->transfer->calls, &call->transfer_link);
    unlock();
    if (equal) free_transfer(fresh);
    return RAP_OK;
}

void *rap_http_call_owner(const rap_http_call *call) {
    return call->owner;
}

const rap_http_reply *rap_http_call_reply(const rap_http_call *call) {
    return &call->transfer->reply;
}

void rap_http_call_progress(const rap_http_call *call, int64_t *started, int64_t *last_active) {
    lock();
    bool is_running = call->transfer->state == RUNNING;
    *started = is_running ? call->transfer->started : 0;
    *last_active = is_running ? call->transfer->last_active : 0;
    unlock();
}

static void abandon(transfer *work) {
    stop_sharing(work);
    if (work->state == RUNNING) {
        g_queue_push_tail_link(&transport.abandoned, &work->link);
        wake_thread();
        return;
    }
    if (work->state == QUEUED) g_queue_unlink(&work->host->queued, &work->link);
    free_transfer(work);
}

void rap_http_call_free(rap_http_call *call) {
    if (!call) return;
    lock();
    if (call->is_in_mailbox) g_queue_unlink(&call->mailbox->ended, &call->mailbox_link);
    g_queue_unlink(&call->transfer->calls, &call->transfer_link);
    if (!call->transfer->calls.length) abandon(call->transfer);
    unlock();
    free(call);
}

rap_http_mailbox *rap_http_mailbox_new(void) {
    rap_http_mailbox *mailbox = rap_allocate(sizeof *mailbox);
    *mailbox = (rap_http_mailbox){.has_mail = PTHREAD_COND_INITIALIZER};
    return mailbox;
}

void rap_http_mailbox_free(rap_http_mailbox *mailbox) {
    pthread_cond_destroy(&mailbox->has_mail);
    free(mailbox);
}

rap_http_call *rap_http_mailbox_wait(rap_http_mailbox *mailbox, int64_t until) {
    struct timespec time = {until / RAP_SECOND, until % RAP_SECOND};
    lock();
    while (!mailbox->ended.length && rap_now() < until)
        pthread_cond_clockwait(&mailbox->has_mail, &transport.lock, CLOCK_MONOTONIC, &time);
    rap_http_call *call =
        mailbox->ended.length ? g_queue_pop_head_link(&mailbox->ended)->data : NULL;
    if (call) call->is_in_mailbox = false;
    unlock();
    return call;
}
