/* How a request reaches an S3 bucket: its endpoint and region, its signature, its session on S3
 * Express, and what a refusal means. */
#pragma once

#include "lib/store/remote.h"

/* `query` is canonical, as rap_s3_sign says, or NULL. It must outlive the request. */
rap_request rap_s3_request(const char *action, const char *method, const char *url,
                           const char *query);

/* Whether the URL is in a directory bucket of S3 Express. */
bool rap_s3_is_express(const char *url);
