/* GeoParquet's JSON, which says which top-level columns are geometries, and in what coordinates. */
#pragma once

#include "builder/rewrite/metadata/drops.h"
#include "lib/base/buffer.h"
#include "lib/base/document.h"

#define RAP_GEO_KEY "geo"

/* Leaves out what was dropped. Returns false if no geometry is left. */
bool rap_geo_drop(json_object *document, const rap_drop *drops);

/* Appends what decides the meaning of a file's geometries. `document` may be NULL. */
void rap_geo_put_meaning(rap_buffer *out, json_object *document);

/* Starts as {0}. Its JSON lives in the arena that it is given. */
typedef struct {
    json_object *document; /* NULL until a file has one. */
    json_object
        *disputed; /* Its members' names: binary columns that are not one geometry in all. */
} rap_geo_merge;

/* Adds a file with the columns `stored`. Its `document` may be NULL. */
void rap_geo_merge_add(rap_geo_merge *merge, json_object *document, const rap_field *stored,
                       rap_arena *arena);

/* Gives the document for a file of `fields`, or NULL. It fails if one of the columns that are
 * `read` would lose its coordinate system, or has several. */
RAP_MUST_USE rap_status rap_geo_merge_fit(const rap_geo_merge *merge, const rap_field *read,
                                          const rap_field *fields, rap_arena *arena,
                                          json_object **out);
