/* Thrift's compact protocol, which Parquet writes its footers and page headers in.
 *
 * A struct is described once, by a table, and that table drives both reading and writing. Fields
 * that a table does not name can be kept, so that a file is rewritten with nothing lost. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/reader.h"
#include "lib/base/vector.h"

/* The type codes on the wire. */
typedef enum {
    RAP_THRIFT_STOP,
    RAP_THRIFT_TRUE,
    RAP_THRIFT_FALSE,
    RAP_THRIFT_I8,
    RAP_THRIFT_I16,
    RAP_THRIFT_I32,
    RAP_THRIFT_I64,
    RAP_THRIFT_DOUBLE,
    RAP_THRIFT_BINARY,
    RAP_THRIFT_LIST,
    RAP_THRIFT_SET,
    RAP_THRIFT_MAP,
    RAP_THRIFT_STRUCT,
    RAP_THRIFT_UUID,
} rap_thrift_type;

/* A field with its value still encoded. */
typedef struct {
    int16_t id;
    rap_thrift_type type;
    rap_bytes value;
} rap_thrift_raw_field;

typedef RAP_VECTOR(rap_thrift_raw_field) rap_thrift_raw_fields;

/* ---- A field at a time. `last_id` starts at 0 in each struct. ---- */

/* Returns false at the struct's end, and also when the bytes are bad, which fails the reader. */
bool rap_thrift_next_field(rap_reader *reader, int16_t *last_id, rap_thrift_raw_field *out);

void rap_thrift_put_field(rap_buffer *out, int16_t *last_id, int16_t id, rap_thrift_type type);
void rap_thrift_put_list(rap_buffer *out, rap_thrift_type item_type, size_t count);

/* ---- A struct at a time. ---- */

/* What a member is in C. */
typedef enum {
    RAP_THRIFT_AS_BOOL,    /* bool */
    RAP_THRIFT_AS_I16,     /* int32_t */
    RAP_THRIFT_AS_I32,     /* int32_t, or an enum */
    RAP_THRIFT_AS_I64,     /* int64_t */
    RAP_THRIFT_AS_BYTES,   /* rap_bytes, a view of the input */
    RAP_THRIFT_AS_ENCODED, /* rap_bytes: a struct that is left encoded */
    RAP_THRIFT_AS_STRUCT,  /* the struct that `layout` describes */
} rap_thrift_kind;

typedef enum {
    RAP_THRIFT_REQUIRED,
    RAP_THRIFT_UNLESS_EMPTY, /* Absent is zero, an empty list, or bytes whose `data` is NULL. */
    RAP_THRIFT_FLAGGED,      /* The bool at `flag_at` says whether it is present. */
} rap_thrift_presence;

typedef struct {
    int16_t id;
    rap_thrift_kind kind;
    rap_thrift_presence presence;
    size_t at;       /* The member's offset. For a list, that of the pointer to its items. */
    size_t flag_at;  /* See RAP_THRIFT_FLAGGED. */
    size_t count_at; /* For a list, the offset of its size_t count. Otherwise 0. */
    const struct rap_thrift_layout *layout;
} rap_thrift_member;

typedef struct rap_thrift_layout {
    size_t size;
    const rap_thrift_member *members; /* At most 32, by ascending id. */
    size_t member_count;
    size_t others_at; /* The offset of a rap_thrift_raw_fields for all other fields, or 0. */
} rap_thrift_layout;

/* Reads into the zeroed `out`. Bad bytes or a missing required field fail the reader. With no
 * arena, the layout must have no lists, and other fields are not kept. */
void rap_thrift_read(rap_reader *reader, const rap_thrift_layout *layout, rap_arena *arena,
                     void *out);

void rap_thrift_write(rap_buffer *out, const rap_thrift_layout *layout, const void *value);
