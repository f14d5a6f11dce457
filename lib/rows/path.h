/* Columns as users name them. `a.b` is the field b of the struct a, unless a top-level column has
 * exactly that name. Letter case matters only between names that differ in nothing else. */
#pragma once

#include "lib/rows/column.h"

/* Points into the schema that it was resolved in. */
typedef struct {
    const char *text;              /* Spelled as the schema does. */
    const rap_field *field;        /* The last step. */
    const rap_field *const *steps; /* From a top-level column down, through structs only. */
    size_t depth;
} rap_path;

/* An unknown name is RAP_INVALID_ARGUMENT, with the nearest right one as its hint. */
RAP_MUST_USE rap_status rap_path_resolve(rap_arena *arena, const rap_field *schema,
                                         const char *text, rap_path *out);

/* The same, but a list, map, struct or variant is an error too. */
RAP_MUST_USE rap_status rap_path_resolve_scalar(rap_arena *arena, const rap_field *schema,
                                                const char *text, rap_path *out);

/* What stands for the path in another schema or batch, such as a file's or a projected one, by the
 * rules of rap_field_match. NULL if nothing does. */
const rap_field *rap_path_field(const rap_path *path, const rap_field *schema);
const rap_column *rap_path_column(const rap_path *path, const rap_column *batch);

/* The schema that holds just these paths, in the order of their first mention. Structs stay
 * nested: `a.b` gives a struct a whose one field is b. rap_column_cast projects rows onto it. */
const rap_field *rap_path_project(rap_arena *arena, const rap_path *paths, size_t count);

/* Resolves `names` and projects them. With no names, gives `schema`. */
RAP_MUST_USE rap_status rap_path_select(rap_arena *arena, const rap_field *schema,
                                        const char *const *names, size_t count,
                                        const rap_field **out);

/* For two projections of one schema: whether `outer` holds all of `inner`, and the projection that
 * holds both, a's fields first. */
bool rap_schema_within(const rap_field *inner, const rap_field *outer);
const rap_field *rap_schema_overlay(rap_arena *arena, const rap_field *a, const rap_field *b);
