#include "lib/rpc/secrets.h"

#include "lib/base/context.h"

#include <errno.h>
#include <glib.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/stat.h>

static const char byte_order_mark[] = "\xef\xbb\xbf";

rap_status rap_secret_read(const char *path, rap_arena *arena, const char **out) {
    struct stat facts;
    if (stat(path, &facts) != 0) return rap_fail_errno(errno, "cannot read %s", path);
    if (!S_ISREG(facts.st_mode))
        return rap_fail(RAP_INVALID_ARGUMENT, "%s is not a regular file", path);
    if (facts.st_size > RAP_SECRET_MAX_FILE_SIZE)
        return rap_fail(RAP_INVALID_ARGUMENT, "%s is larger than %d MB", path,
                        RAP_SECRET_MAX_FILE_SIZE >> 20);
    char *text;
    size_t size;
    g_autoptr(GError) error = NULL;
    if (!g_file_get_contents(path, &text, &size, &error))
        return rap_fail(RAP_UNAVAILABLE, "%s", error->message);
    rap_arena_defer(arena, g_free, text);
    if (strlen(text) != size)
        return rap_status_with_hint(rap_fail(RAP_INVALID_ARGUMENT, "%s is not a text file", path),
                                    "save it as UTF-8; certificates and keys must be PEM");
    *out = g_str_has_prefix(text, byte_order_mark) ? text + strlen(byte_order_mark) : text;
    return RAP_OK;
}

static X509 *read_certificate(const char *text) {
    BIO *input = BIO_new_mem_buf(text, -1);
    X509 *certificate = PEM_read_bio_X509(input, NULL, NULL, "");
    BIO_free(input);
    ERR_clear_error();
    return certificate;
}

rap_status rap_secret_check_certificate(rap_secret certificate, int64_t *expiry) {
    X509 *parsed = read_certificate(certificate.text);
    struct tm end;
    bool is_good = parsed && ASN1_TIME_to_tm(X509_get0_notAfter(parsed), &end);
    X509_free(parsed);
    if (!is_good)
        return rap_fail(RAP_INVALID_ARGUMENT, "%s holds no PEM certificate", certificate.path);
    *expiry = timegm(&end);
    return RAP_OK;
}

/* gRPC would refuse a weak key or signature too, but not say why. */
static rap_status check_strength(X509 *certificate, const char *path) {
    SSL_CTX *tls = SSL_CTX_new(TLS_method());
    bool is_usable = tls && SSL_CTX_use_certificate(tls, certificate) == 1;
    SSL_CTX_free(tls);
    if (is_usable) return RAP_OK;
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return rap_fail(RAP_INVALID_ARGUMENT, "OpenSSL refuses %s: %s", path, reason ? reason : "weak");
}

rap_status rap_secret_check_key(rap_secret key, rap_secret certificate) {
    BIO *input = BIO_new_mem_buf(key.text, -1);
    EVP_PKEY *parsed = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
    X509 *owner = read_certificate(certificate.text);
    rap_status status = RAP_OK;
    if (!parsed)
        status =
            rap_fail(RAP_INVALID_ARGUMENT, "%s holds no unencrypted PEM private key", key.path);
    else if (!owner || X509_check_private_key(owner, parsed) != 1)
        status = rap_fail(RAP_INVALID_ARGUMENT, "%s is not the key of the certificate in %s",
                          key.path, certificate.path);
    else
        status = check_strength(owner, certificate.path);
    X509_free(owner);
    EVP_PKEY_free(parsed);
    BIO_free(input);
    ERR_clear_error();
    return status;
}

bool rap_secret_is_token(const char *text) {
    for (const char *at = text; *at; at++)
        if (!g_ascii_isgraph(*at)) return false;
    return *text != '\0';
}
