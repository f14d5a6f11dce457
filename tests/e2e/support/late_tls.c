/* Preloaded into rap, this uses OpenSSL after the exit handlers have run, as a thread of gRPC may.
 * It says on standard error whether that worked. */
#include <openssl/crypto.h>
#include <stdio.h>

__attribute__((destructor)) static void finish(void) {
    fprintf(stderr, "OpenSSL is %s\n", OPENSSL_init_crypto(0, NULL) ? "usable" : "gone");
}
