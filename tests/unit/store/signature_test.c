/* The keys and signatures are the examples in the Amazon S3 API reference. */
#include "lib/store/s3/signature.h"

#include "tests/unit/expect.h"

TestSuite(s3_signature, .timeout = TEST_SECONDS);

static void expect_signature(rap_http_request request, const char *names, const char *signature) {
    RAP_ARENA(arena);
    rap_credentials keys = {.key_id = "AKIAIOSFODNN7EXAMPLE",
                            .secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    rap_http_request other = request;
    rap_s3_sign(&arena, &keys, (rap_signing_scope){"eu-west-1", "s3", 0}, &other);
    rap_s3_sign(&arena, &keys, (rap_signing_scope){"us-east-1", "s3", 1369353600}, &request);
    cr_assert_str_eq(request.headers.items[request.headers.count - 1].value,
                     rap_arena_format(&arena,
                                      "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/"
                                      "us-east-1/s3/aws4_request,SignedHeaders=%s,Signature=%s",
                                      names, signature));
}

Test(s3_signature, ranged_get_matches_the_published_example) {
    expect_signature((rap_http_request){.method = "GET",
                                        .url = "https://examplebucket.s3.amazonaws.com/test.txt",
                                        .headers = {{{"range", "bytes=0-9"}}, 1}},
                     "host;range;x-amz-content-sha256;x-amz-date",
                     "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

Test(s3_signature, put_matches_the_published_example) {
    expect_signature(
        (rap_http_request){.method = "PUT",
                           .url = "https://examplebucket.s3.amazonaws.com/test%24file.text",
                           .headers = {{{"x-amz-storage-class", "REDUCED_REDUNDANCY"},
                                        {"date", "Fri, 24 May 2013 00:00:00 GMT"}},
                                       2},
                           .body = rap_bytes_of_text("Welcome to Amazon S3.")},
        "date;host;x-amz-content-sha256;x-amz-date;x-amz-storage-class",
        "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
}

Test(s3_signature, listing_matches_the_published_example) {
    expect_signature(
        (rap_http_request){.method = "GET",
                           .url = "https://examplebucket.s3.amazonaws.com/?max-keys=2&prefix=J"},
        "host;x-amz-content-sha256;x-amz-date",
        "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}
