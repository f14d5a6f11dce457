/* Answers `GET /metrics` over plain HTTP, on one thread of its own. */
#pragma once

#include "lib/rpc/address.h"

typedef struct rap_exporter rap_exporter;

RAP_MUST_USE rap_status rap_exporter_start(rap_address address, rap_exporter **out);
int rap_exporter_port(const rap_exporter *exporter);
void rap_exporter_free(rap_exporter *exporter);
