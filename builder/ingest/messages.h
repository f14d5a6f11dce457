/* Between ingest.proto's messages and the builder's types. Results point into their inputs. */
#pragma once

#include "builder/job/job.h"

#include "rap/v1/ingest.pb-c.h"

#define RAP_INGEST_METHOD(name) "/rap.v1.IngestService/" name

Rap__V1__IndexOptions *rap_ingest_options_of(rap_arena *arena, const rap_index_request *request);

/* Sets the request's `change`, `resume` and `rebuild`. `options` may be NULL. */
RAP_MUST_USE rap_status rap_ingest_options_read(rap_arena *arena,
                                                const Rap__V1__IndexOptions *options,
                                                rap_index_request *out);

Rap__V1__CommitResponse *rap_ingest_outcome_of(rap_arena *arena, const rap_index_outcome *outcome);
rap_index_outcome rap_ingest_outcome_read(const Rap__V1__CommitResponse *message);
