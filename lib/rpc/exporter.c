#include "lib/rpc/exporter.h"

#include "lib/base/context.h"
#include "lib/base/metrics.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* A new connection takes the oldest one's place, so idle ones cannot keep a scraper out. */
enum { MAX_CONNECTIONS = 16, MAX_REQUEST_SIZE = 8192, ACCEPT_PAUSE_MICROSECONDS = 10000 };

/* The places in the poll set after the connections. */
enum { LISTENER = MAX_CONNECTIONS, STOP, WATCHED };

typedef struct {
    rap_buffer request;
    rap_buffer reply;
    size_t sent;
} connection;

struct rap_exporter {
    int port;
    pthread_t thread;
    struct pollfd watched[WATCHED];
    connection connections[MAX_CONNECTIONS];
    size_t next_place;
};

static void put_process_metrics(rap_buffer *out) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    rap_buffer_format(out,
                      "# HELP process_cpu_seconds_total CPU time of the process.\n"
                      "# TYPE process_cpu_seconds_total counter\nprocess_cpu_seconds_total %.6f\n",
                      (double)used.tv_sec + (double)used.tv_nsec / (double)RAP_SECOND);
    g_autofree char *pages = NULL;
    if (!g_file_get_contents("/proc/self/statm", &pages, NULL, NULL) || !strchr(pages, ' ')) return;
    rap_buffer_format(out,
                      "# HELP process_resident_memory_bytes Resident memory of the process.\n"
                      "# TYPE process_resident_memory_bytes gauge\n"
                      "process_resident_memory_bytes %lld\n",
                      strtoll(strchr(pages, ' '), NULL, 10) * sysconf(_SC_PAGESIZE));
}

static void compose_reply(const char *request, rap_buffer *reply) {
    bool is_scrape =
        g_str_has_prefix(request, "GET /metrics ") || g_str_has_prefix(request, "GET /metrics?");
    RAP_BUFFER(body);
    if (is_scrape) {
        rap_metrics_write(&body);
        put_process_metrics(&body);
    } else {
        rap_buffer_put_text(&body, "only GET /metrics is served here\n");
    }
    rap_buffer_format(reply,
                      "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                      "Content-Length: %zu\r\nConnection: close\r\n\r\n",
                      is_scrape ? "200 OK" : "404 Not Found", body.size);
    rap_buffer_put_bytes(reply, rap_buffer_bytes(&body));
}

/* Both return whether the connection stays open. */
static bool read_request(connection *client, struct pollfd *watch) {
    size_t room = MAX_REQUEST_SIZE - client->request.size;
    ssize_t got = recv(watch->fd, rap_buffer_reserve(&client->request, room), room, 0);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    client->request.size += (size_t)got;
    const char *request = rap_buffer_text(&client->request);
    if (!strstr(request, "\r\n\r\n") && !strstr(request, "\n\n"))
        return client->request.size < MAX_REQUEST_SIZE;
    compose_reply(request, &client->reply);
    watch->events = POLLOUT;
    return true;
}

static bool write_reply(connection *client, const struct pollfd *watch) {
    ssize_t put = send(watch->fd, client->reply.data + client->sent,
                       client->reply.size - client->sent, MSG_NOSIGNAL);
    if (put < 0) return errno == EAGAIN;
    client->sent += (size_t)put;
    return client->sent < client->reply.size;
}

static void hang_up(rap_exporter *exporter, size_t place) {
    if (exporter->watched[place].fd >= 0) close(exporter->watched[place].fd);
    exporter->watched[place] = (struct pollfd){.fd = -1};
    rap_buffer_free(&exporter->connections[place].request);
    rap_buffer_free(&exporter->connections[place].reply);
    exporter->connections[place] = (connection){0};
}

static void accept_connection(rap_exporter *exporter) {
    int client = accept4(exporter->watched[LISTENER].fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client < 0) {
        usleep(ACCEPT_PAUSE_MICROSECONDS);
        return;
    }
    size_t place = exporter->next_place++ % MAX_CONNECTIONS;
    hang_up(exporter, place);
    exporter->watched[place] = (struct pollfd){.fd = client, .events = POLLIN};
}

static void *serve(void *state) {
    rap_exporter *exporter = state;
    for (;;) {
        if (poll(exporter->watched, WATCHED, -1) < 0) continue;
        if (exporter->watched[STOP].revents) return NULL;
        for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
            struct pollfd *watch = &exporter->watched[i];
            connection *client = &exporter->connections[i];
            if (watch->revents &&
                !(client->reply.size ? write_reply(client, watch) : read_request(client, watch)))
                hang_up(exporter, i);
        }
        if (exporter->watched[LISTENER].revents) accept_connection(exporter);
    }
}

static void destroy(rap_exporter *exporter) {
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) hang_up(exporter, i);
    close(exporter->watched[LISTENER].fd);
    close(exporter->watched[STOP].fd);
    free(exporter);
}

rap_status rap_exporter_start(rap_address address, rap_exporter **out) {
    int listener, port;
    RAP_TRY(rap_address_listen(address, &listener, &port));
    rap_exporter *exporter = rap_allocate_zeroed(1, sizeof *exporter);
    exporter->port = port;
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) exporter->watched[i].fd = -1;
    exporter->watched[LISTENER] = (struct pollfd){.fd = listener, .events = POLLIN};
    exporter->watched[STOP] = (struct pollfd){.fd = eventfd(0, EFD_CLOEXEC), .events = POLLIN};
    int failure = exporter->watched[STOP].fd < 0
                      ? errno
                      : pthread_create(&exporter->thread, NULL, serve, exporter);
    if (failure) {
        destroy(exporter);
        return rap_fail_errno(failure, "cannot serve metrics");
    }
    *out = exporter;
    return RAP_OK;
}

int rap_exporter_port(const rap_exporter *exporter) {
    return exporter->port;
}

void rap_exporter_free(rap_exporter *exporter) {
    if (!exporter) return;
    eventfd_write(exporter->watched[STOP].fd, 1);
    pthread_join(exporter->thread, NULL);
    destroy(exporter);
}
