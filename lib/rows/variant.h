/* Parquet's Variant encoding, shown as JSON. */
#pragma once

#include "lib/base/buffer.h"

#define RAP_VARIANT_MAX_DEPTH 1000

/* Appends the JSON value. Bad bytes are RAP_DATA_LOSS. */
RAP_MUST_USE rap_status rap_variant_put_json(rap_buffer *out, rap_bytes metadata, rap_bytes value);
