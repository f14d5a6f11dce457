#include "lib/rpc/server/guard.h"

#include "lib/base/log.h"
#include "lib/base/metrics.h"
#include "lib/rpc/secrets.h"
#include "lib/rpc/server/jwks_poller.h"

#include <glib.h>
#include <grpc/grpc_security.h>
#include <pthread.h>
#include <unistd.h>
#include <xxhash.h>

RAP_GAUGE(expiry_time, "rap_certificate_expiry_timestamp_seconds",
          "When the server's certificate expires, or 0 without TLS.");
RAP_GAUGE(stale_files, "rap_reload_failing",
          "1 while a changed file cannot be used and the old one still serves.", "kind");

/* Long enough for a file to be deleted and written again. */
static const int64_t missing_file_grace = 10 * RAP_SECOND;

enum { CERTIFICATE, KEY, CLIENT_CA, MAX_FILES };

/* Files that are taken up together. */
typedef struct {
    const char *kind;
    const char *paths[MAX_FILES];
    rap_status (*install)(rap_guard *guard, const rap_secret *files);
    uint64_t last_seen; /* Hashes of the contents. */
    uint64_t last_tried;
    int64_t last_there; /* When the first file was last readable. */
    bool is_shut;
} file_set;

struct rap_guard {
    file_set token_file;
    file_set tls_files;
    file_set jwks_file;
    rap_issuer *issuer;      /* Or NULL. */
    rap_jwks_poller *poller; /* Only if its keys are at a URL. */
    bool serves_http;

    pthread_rwlock_t lock; /* Guards those below. */
    rap_tokens *tokens;
    grpc_ssl_server_certificate_config *next_certificates; /* Until a handshake takes them. */
    rap_https_identity *https;                             /* Only with an HTTP port. */
};

static rap_status install_tokens(rap_guard *guard, const rap_secret *files) {
    rap_tokens *tokens;
    rap_status status = rap_tokens_parse(files[0].text, &tokens);
    pthread_rwlock_wrlock(&guard->lock);
    if (status) {
        rap_tokens_revoke_absent(guard->tokens, files[0].text);
    } else {
        rap_tokens_free(guard->tokens);
        guard->tokens = tokens;
    }
    pthread_rwlock_unlock(&guard->lock);
    return rap_status_prefix(status, "%s", files[0].path);
}

static rap_status install_jwks(rap_guard *guard, const rap_secret *files) {
    return rap_status_prefix(rap_issuer_install(guard->issuer, rap_bytes_of_text(files[0].text)),
                             "%s", files[0].path);
}

static rap_status install_certificates(rap_guard *guard, const rap_secret *files) {
    int64_t expiry;
    if (files[CLIENT_CA].path) RAP_TRY(rap_secret_check_certificate(files[CLIENT_CA], &expiry));
    RAP_TRY(rap_secret_check_certificate(files[CERTIFICATE], &expiry));
    RAP_TRY(rap_secret_check_key(files[KEY], files[CERTIFICATE]));
    rap_https_identity *https = NULL;
    if (guard->serves_http)
        RAP_TRY(rap_https_identity_new(files[CERTIFICATE], files[KEY], files[CLIENT_CA], &https));
    grpc_ssl_pem_key_cert_pair pair = {files[KEY].text, files[CERTIFICATE].text};
    /* gRPC aborts without authorities, even when it asks no caller for a certificate. */
    const char *authorities = files[files[CLIENT_CA].path ? CLIENT_CA : CERTIFICATE].text;
    pthread_rwlock_wrlock(&guard->lock);
    grpc_ssl_server_certificate_config_destroy(guard->next_certificates);
    guard->next_certificates = grpc_ssl_server_certificate_config_create(authorities, &pair, 1);
    rap_https_identity_release(guard->https);
    guard->https = https;
    pthread_rwlock_unlock(&guard->lock);
    rap_metric_set(&expiry_time, expiry);
    return RAP_OK;
}

static rap_status read_files(const file_set *set, rap_arena *arena, rap_secret *files,
                             uint64_t *hash) {
    *hash = 0;
    for (size_t i = 0; i < MAX_FILES; i++) {
        files[i] = (rap_secret){.path = set->paths[i]};
        if (!files[i].path) continue;
        RAP_TRY(rap_secret_read(files[i].path, arena, &files[i].text));
        *hash = XXH3_64bits_withSeed(files[i].text, strlen(files[i].text), *hash);
    }
    return RAP_OK;
}

static rap_status load(rap_guard *guard, file_set *set) {
    if (!set->paths[0]) return RAP_OK;
    RAP_ARENA(scratch);
    rap_secret files[MAX_FILES];
    RAP_TRY(read_files(set, &scratch, files, &set->last_seen));
    set->last_tried = set->last_seen;
    set->last_there = rap_now();
    rap_metric_set(rap_metric_labelled(&stale_files, set->kind), 0);
    return set->install(guard, files);
}

static void reload(rap_guard *guard, file_set *set) {
    if (!set->paths[0]) return;
    RAP_ARENA(scratch);
    rap_secret files[MAX_FILES];
    uint64_t hash;
    rap_status status = read_files(set, &scratch, files, &hash);
    if (hash == set->last_seen && hash != set->last_tried) {
        set->last_tried = hash;
        if (!status) status = set->install(guard, files);
        rap_metric_set(rap_metric_labelled(&stale_files, set->kind), status != RAP_OK);
        if (status)
            RAP_LOG(RAP_LOG_ERROR, NULL, "cannot reload; keeping the old",
                    RAP_LOG_TEXT("kind", set->kind), RAP_LOG_STATUS(status));
        else
            RAP_LOG(RAP_LOG_INFO, NULL, "reloaded", RAP_LOG_TEXT("kind", set->kind));
    }
    set->last_seen = hash;
    rap_status_free(status);
}

static void shut_if_gone(rap_guard *guard, file_set *set, const char *message) {
    const char *path = set->paths[0];
    if (!path) return;
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR) && access(path, R_OK) == 0) {
        set->last_there = rap_now();
        set->is_shut = false;
    }
    if (set->is_shut || rap_now() - set->last_there < missing_file_grace) return;
    set->is_shut = true;
    set->last_tried = set->last_seen = 0;
    rap_status_free(set->install(guard, &(rap_secret){path, ""}));
    RAP_LOG(RAP_LOG_ERROR, NULL, message, RAP_LOG_TEXT("path", path));
}

void rap_guard_reload(rap_guard *guard) {
    reload(guard, &guard->token_file);
    shut_if_gone(guard, &guard->token_file, "the file of tokens is gone; refusing every caller");
    reload(guard, &guard->jwks_file);
    shut_if_gone(guard, &guard->jwks_file, "the key set is gone; refusing every signed token");
    reload(guard, &guard->tls_files);
}

static rap_status trust_issuer(rap_guard *guard, const rap_rpc_server_settings *settings) {
    const char *jwks = settings->jwt->jwks;
    RAP_TRY(rap_issuer_new(settings->jwt, &guard->issuer));
    bool is_url = strstr(jwks, "://");
    guard->jwks_file = (file_set){"jwks", {is_url ? NULL : jwks}, .install = install_jwks};
    rap_status status =
        is_url ? rap_jwks_poller_start(jwks, guard->issuer, settings->store,
                                       rap_metric_labelled(&stale_files, "jwks"), &guard->poller)
               : load(guard, &guard->jwks_file);
    return rap_status_prefix(status, "--jwks");
}

rap_status rap_guard_new(const rap_rpc_server_settings *settings, rap_guard **out) {
    rap_guard *guard = rap_allocate_zeroed(1, sizeof *guard);
    guard->token_file = (file_set){"tokens", {settings->tokens_file}, .install = install_tokens};
    guard->tls_files =
        (file_set){"certificates",
                   {settings->certificate_file, settings->key_file, settings->client_ca_file},
                   .install = install_certificates};
    /* The default lets a steady flow of checks put off a revocation for ever. */
    guard->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    guard->serves_http = settings->http.listen != NULL;
    rap_status status = load(guard, &guard->token_file);
    if (!status) status = load(guard, &guard->tls_files);
    if (!status && settings->jwt) status = trust_issuer(guard, settings);
    if (status)
        rap_guard_free(guard);
    else
        *out = guard;
    return status;
}

void rap_guard_free(rap_guard *guard) {
    if (!guard) return;
    rap_jwks_poller_stop(guard->poller);
    rap_issuer_free(guard->issuer);
    rap_tokens_free(guard->tokens);
    grpc_ssl_server_certificate_config_destroy(guard->next_certificates);
    rap_https_identity_release(guard->https);
    free(guard);
}

static grpc_ssl_certificate_config_reload_status
hand_over_certificates(void *state, grpc_ssl_server_certificate_config **config) {
    rap_guard *guard = state;
    pthread_rwlock_wrlock(&guard->lock);
    *config = guard->next_certificates;
    guard->next_certificates = NULL;
    pthread_rwlock_unlock(&guard->lock);
    return *config ? GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW
                   : GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
}

grpc_server_credentials *rap_guard_credentials(rap_guard *guard) {
    if (!guard->tls_files.paths[CERTIFICATE]) return grpc_insecure_server_credentials_create();
    grpc_ssl_client_certificate_request_type request =
        guard->tls_files.paths[CLIENT_CA]
            ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE;
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            request, hand_over_certificates, guard));
}

rap_https_identity *rap_guard_https_identity(rap_guard *guard) {
    pthread_rwlock_rdlock(&guard->lock);
    rap_https_identity *identity = guard->https ? rap_https_identity_acquire(guard->https) : NULL;
    pthread_rwlock_unlock(&guard->lock);
    return identity;
}

static bool needs_token(const rap_guard *guard) {
    return guard->token_file.paths[0] || guard->issuer;
}

void rap_guard_identify(rap_guard *guard, rap_bytes authorization, rap_caller *out) {
    static const char scheme[] = "Bearer ";
    size_t start = strlen(scheme);
    *out = (rap_caller){0};
    if (!needs_token(guard) || authorization.size <= start ||
        g_ascii_strncasecmp((const char *)authorization.data, scheme, start) != 0)
        return;
    while (start < authorization.size && authorization.data[start] == ' ') start++;
    out->has_token = true;
    rap_bytes text = rap_bytes_slice(authorization, start, authorization.size - start);
    out->digest = rap_token_digest_of(text);
    pthread_rwlock_rdlock(&guard->lock);
    const rap_token *token = rap_tokens_find(guard->tokens, &out->digest);
    if (token) g_strlcpy(out->name, rap_token_name(token), sizeof out->name);
    pthread_rwlock_unlock(&guard->lock);
    if (token || !guard->issuer) return;
    out->is_signed = true;
    rap_issuer_identify(guard->issuer, text, &out->digest, &out->jwt);
    /* The token's subject is a key, which no log may hold. */
    if (!out->jwt.problem) g_strlcpy(out->name, "jwt", sizeof out->name);
}

static rap_status check_token(const rap_token *token, rap_access access, const char *dataset) {
    if (!token) return rap_fail(RAP_UNAUTHENTICATED, "the token is not one that the server knows");
    if (access == RAP_ACCESS_INSPECT) access = RAP_ACCESS_READ;
    if (rap_token_allows(token, access, dataset)) return RAP_OK;
    return rap_status_with_hint(
        rap_fail(RAP_PERMISSION_DENIED, "the token has no `%s` right on %s%.200s",
                 rap_access_name(access), dataset ? "dataset " : "any dataset",
                 dataset ? dataset : ""),
        "the server's operator grants rights in its --tokens file");
}

rap_status rap_guard_check(rap_guard *guard, const rap_caller *caller, rap_access access,
                           const char *dataset) {
    if (access == RAP_ACCESS_PUBLIC || !needs_token(guard)) return RAP_OK;
    if (caller->is_signed) return rap_issuer_check(guard->issuer, &caller->jwt, access, dataset);
    if (!caller->has_token)
        return rap_status_with_hint(rap_fail(RAP_UNAUTHENTICATED, "the server needs a token"),
                                    "set RAP_TOKEN, or send `authorization: Bearer TOKEN`");
    pthread_rwlock_rdlock(&guard->lock);
    rap_status status =
        check_token(rap_tokens_find(guard->tokens, &caller->digest), access, dataset);
    pthread_rwlock_unlock(&guard->lock);
    return status;
}

rap_names rap_guard_sources(rap_guard *guard, const rap_caller *caller, rap_arena *arena) {
    if (!caller->has_token) return (rap_names){0};
    pthread_rwlock_rdlock(&guard->lock);
    const rap_token *token = rap_tokens_find(guard->tokens, &caller->digest);
    rap_names held = token ? rap_token_sources(token) : (rap_names){0};
    const char **copies = RAP_NEW(arena, const char *, held.count);
    for (size_t i = 0; i < held.count; i++)
        copies[i] = rap_arena_text(arena, rap_bytes_of_text(held.items[i]));
    pthread_rwlock_unlock(&guard->lock);
    return (rap_names){copies, held.count};
}
