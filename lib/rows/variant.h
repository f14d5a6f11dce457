/* Parquet's Variant encoding, shown as JSON. */
#pragma once

#include "lib/base/buffer.h"

/* Appends the JSON value. Bad bytes are RAP_DATA_LOSS. */
RAP_MUST_USE rap_status rap_variant_put_json(rap_buffer *out, rap_bytes metadata, rap_bytes value);
