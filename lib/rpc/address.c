#include "lib/rpc/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

static const char unix_prefix[] = "unix:";

static bool is_host(const char *host, bool bracketed) {
    struct in6_addr ignored;
    if (bracketed) return inet_pton(AF_INET6, host, &ignored) == 1;
    for (const char *at = host; *at; at++)
        if (!g_ascii_isalnum(*at) && !strchr(".-_", *at)) return false;
    return true;
}

rap_status rap_address_parse(const char *text, rap_arena *arena, rap_address *out) {
    if (g_str_has_prefix(text, unix_prefix) && text[strlen(unix_prefix)]) {
        const char *path = rap_arena_format(arena, "%s", text + strlen(unix_prefix));
        *out = (rap_address){.host = path, .is_unix = true};
        return RAP_OK;
    }
    const char *colon = strrchr(text, ':');
    uint64_t port;
    if (colon && g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, &port, NULL)) {
        bool bracketed = text[0] == '[' && colon[-1] == ']';
        size_t size = (size_t)(colon - text) - (bracketed ? 2 : 0);
        const char *host = rap_arena_text(arena, rap_bytes_of(text + bracketed, size));
        *out = (rap_address){.host = *host ? host : "::", .port = (int)port};
        if (is_host(host, bracketed)) return RAP_OK;
    }
    return rap_status_with_hint(rap_fail(RAP_INVALID_ARGUMENT, "`%s` is not an address", text),
                                "write HOST:PORT with no scheme, such as 127.0.0.1:7070 or "
                                "[::1]:7070, or unix:PATH");
}

const char *rap_address_text(rap_address address, rap_arena *arena) {
    if (address.is_unix) return rap_arena_format(arena, "%s%s", unix_prefix, address.host);
    return rap_arena_format(arena, strchr(address.host, ':') ? "[%s]:%d" : "%s:%d", address.host,
                            address.port);
}

bool rap_address_is_loopback(rap_address address) {
    if (address.is_unix || g_ascii_strcasecmp(address.host, "localhost") == 0) return true;
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, address.host, &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
    return inet_pton(AF_INET6, address.host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

/* Returns -1 and leaves errno set on failure. */
static int listen_at(const struct addrinfo *place) {
    int descriptor = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) return -1;
    int on = 1, off = 0;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (place->ai_family == AF_INET6)
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(descriptor, place->ai_addr, place->ai_addrlen) == 0 &&
        listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    int failure = errno;
    close(descriptor);
    errno = failure;
    return -1;
}

static int bound_port(int descriptor) {
    struct sockaddr_in6 name = {0}; /* Both families keep the port in the same place. */
    socklen_t size = sizeof name;
    getsockname(descriptor, (struct sockaddr *)&name, &size);
    return ntohs(name.sin6_port);
}

rap_status rap_address_listen(rap_address address, int *descriptor, int *port) {
    RAP_ARENA(scratch);
    const char *shown = rap_address_text(address, &scratch);
    if (address.is_unix) return rap_fail(RAP_INVALID_ARGUMENT, "cannot listen on %s", shown);

    /* With no host, getaddrinfo gives every interface in whichever families the machine has. */
    const char *host = strcmp(address.host, "::") == 0 ? NULL : address.host;
    struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM}, *places;
    int failure =
        getaddrinfo(host, rap_arena_format(&scratch, "%d", address.port), &hints, &places);
    if (failure)
        return rap_fail(RAP_UNAVAILABLE, "cannot listen on %s: %s", shown, gai_strerror(failure));
    *descriptor = -1;
    for (const struct addrinfo *at = places; at && !host && *descriptor < 0; at = at->ai_next)
        if (at->ai_family == AF_INET6) *descriptor = listen_at(at);
    for (const struct addrinfo *at = places; at && *descriptor < 0; at = at->ai_next)
        *descriptor = listen_at(at);
    failure = errno;
    freeaddrinfo(places);
    if (*descriptor < 0) return rap_fail_errno(failure, "cannot listen on %s", shown);
    *port = bound_port(*descriptor);
    return RAP_OK;
}
