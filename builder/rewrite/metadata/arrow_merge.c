#include "builder/rewrite/metadata/arrow_merge.h"

#include "lib/base/log.h"
#include "lib/rows/arrow.h"
#include "lib/rows/arrow/type.h"

#include <glib.h>
#include <xxhash.h>

enum { DURATION_TYPE = 18, ZONE_SLOT = 1, DEFAULT_DURATION_UNIT = 1 };

#define FIELD_ID_KEY rap_bytes_of_text("PARQUET:field_id")
#define EXTENSION_PREFIX rap_bytes_of_text("ARROW:extension:")

/* What all files agree on about one field. */
typedef struct merged_field {
    const char *name;
    bool is_seen;
    rap_field stored;         /* Its type in the first file, with no name or children. */
    rap_embedded_field arrow; /* With no name or children. Its type's id is 0 if files differ. */
    rap_bytes zone;
    rap_categories categories;
    bool has_lost_order;
    bool has_disputed_extension;
    RAP_VECTOR(struct merged_field) children;
    GHashTable *places; /* From a child's name to 1 + its place, once there is a child. */
} merged_field;

struct rap_arrow_merge {
    rap_arena *arena;
    merged_field root;
};

rap_arrow_merge *rap_arrow_merge_new(rap_arena *arena) {
    rap_arrow_merge *self = RAP_NEW(arena, rap_arrow_merge, 1);
    self->arena = arena;
    return self;
}

static bool is_same_type(const rap_field *a, const rap_field *b) {
    return a->kind == b->kind && a->bits == b->bits && a->is_unsigned == b->is_unsigned &&
           a->is_utc == b->is_utc && a->unit == b->unit && a->length == b->length &&
           a->precision == b->precision && a->scale == b->scale;
}

/* Columns pair by name, and all other children by position. */
static merged_field *find_child(const merged_field *parent, const char *name, size_t place) {
    merged_field *children = parent ? parent->children.items : NULL;
    size_t count = parent ? parent->children.count : 0;
    if (!name) return place < count ? &children[place] : NULL;
    size_t found = count ? GPOINTER_TO_SIZE(g_hash_table_lookup(parent->places, name)) : 0;
    return found ? &children[found - 1] : NULL;
}

static void free_table(void *table) {
    g_hash_table_unref(table);
}

static merged_field *add_child(merged_field *parent, const char *name, rap_arena *arena) {
    if (!parent->places) {
        parent->places = g_hash_table_new(g_str_hash, g_str_equal);
        rap_arena_defer(arena, free_table, parent->places);
    }
    char *copy = rap_arena_text(arena, rap_bytes_of_text(name));
    merged_field *child = RAP_PUSH(arena, &parent->children);
    *child = (merged_field){.name = copy};
    g_hash_table_insert(parent->places, copy, GSIZE_TO_POINTER(parent->children.count));
    return child;
}

static const char *pairing_name(const rap_field *parent, size_t child, bool is_entry) {
    return parent->kind == RAP_KIND_STRUCT && !is_entry ? parent->children[child].name : NULL;
}

/* ---- Adding a file ---- */

static void copy_first(merged_field *self, const rap_embedded_field *own, rap_arena *arena) {
    self->arrow = (rap_embedded_field){.type = own->type,
                                       .index_bits = own->index_bits,
                                       .has_signed_index = own->has_signed_index,
                                       .is_ordered = own->is_ordered};
    self->arrow.type.items = rap_arena_copy(arena, own->type.items);
    if (own->type.id == RAP_ARROW_TIMESTAMP) self->zone = self->arrow.type.items;
    self->categories.is_ordered = own->is_ordered;
    for (size_t i = 0; i < own->metadata.count; i++)
        *RAP_PUSH(arena, &self->arrow.metadata) =
            (rap_parquet_key_value){rap_arena_copy(arena, own->metadata.items[i].key),
                                    rap_arena_copy(arena, own->metadata.items[i].value)};
}

static int64_t duration_unit(const rap_embedded_type *type) {
    return type->has_slot[0] ? type->scalars[0] : DEFAULT_DURATION_UNIT;
}

static void merge_type(merged_field *self, const rap_field *stored, const rap_embedded_type *own) {
    rap_embedded_type *type = &self->arrow.type;
    if (!rap_bytes_equal(self->zone, own->items)) self->zone = (rap_bytes){0};
    if (type->id == DURATION_TYPE && own->id == DURATION_TYPE) {
        if (duration_unit(own) > duration_unit(type)) *type = *own;
    } else if (!rap_embedded_type_equal(type, own) || !is_same_type(&self->stored, stored)) {
        *type = (rap_embedded_type){0};
    }
}

static void merge_dictionary(merged_field *self, const rap_embedded_field *own) {
    rap_embedded_field *arrow = &self->arrow;
    if (arrow->is_ordered != own->is_ordered) {
        self->has_lost_order = self->categories.is_disputed = true;
        arrow->is_ordered = self->categories.is_ordered = false;
    }
    arrow->index_bits =
        arrow->index_bits && own->index_bits ? RAP_MAX(arrow->index_bits, own->index_bits) : 0;
}

static bool has_pair(const rap_key_value_list *pairs, rap_parquet_key_value pair) {
    const rap_parquet_key_value *found = rap_key_value_find(pairs, pair.key);
    return found && rap_bytes_equal(found->value, pair.value);
}

static bool has_extension_of(const rap_key_value_list *pairs, const rap_key_value_list *other) {
    for (size_t i = 0; i < other->count; i++)
        if (rap_bytes_starts_with(other->items[i].key, EXTENSION_PREFIX) &&
            !has_pair(pairs, other->items[i]))
            return false;
    return true;
}

/* An extension may go where Parquet's own type says as much. */
static void merge_metadata(merged_field *self, const rap_field *stored,
                           const rap_key_value_list *own) {
    rap_key_value_list *pairs = &self->arrow.metadata;
    bool is_same_extension = has_extension_of(pairs, own) && has_extension_of(own, pairs);
    bool is_annotated =
        stored->annotation || stored->kind == RAP_KIND_UUID || stored->kind == RAP_KIND_VARIANT;
    self->has_disputed_extension |= !is_same_extension && !is_annotated;
    size_t kept = 0;
    for (size_t i = 0; i < pairs->count; i++)
        if (has_pair(own, pairs->items[i]) &&
            (is_same_extension || !rap_bytes_starts_with(pairs->items[i].key, EXTENSION_PREFIX)))
            pairs->items[kept++] = pairs->items[i];
    pairs->count = kept;
}

typedef struct {
    rap_arena *arena;
    const rap_categories *categories;
} file_merge;

static void merge_field(const file_merge *file, merged_field *self, const rap_parquet_shape *shape,
                        const rap_embedded_field *embedded, bool is_entry);

static void merge_children(const file_merge *file, merged_field *self,
                           const rap_parquet_shape *shape, const rap_embedded_field *embedded,
                           bool is_entry) {
    const rap_field *stored = shape->field;
    for (size_t i = 0; stored->kind != RAP_KIND_VARIANT && i < stored->child_count; i++) {
        merged_field *child = find_child(self, pairing_name(stored, i, is_entry), i);
        if (!child) child = add_child(self, stored->children[i].name, file->arena);
        merge_field(file, child, &shape->children[i], rap_embedded_child(embedded, stored, i),
                    stored->kind == RAP_KIND_MAP);
    }
}

static void merge_field(const file_merge *file, merged_field *self, const rap_parquet_shape *shape,
                        const rap_embedded_field *embedded, bool is_entry) {
    const rap_field *stored = shape->field;
    if (stored->kind == RAP_KIND_NULL && self->is_seen) return;
    const rap_embedded_field *own = embedded ? embedded : &(rap_embedded_field){0};
    if (!self->is_seen || self->stored.kind == RAP_KIND_NULL) {
        self->is_seen = true;
        self->stored = *stored;
        self->stored.name = NULL;
        self->stored.children = NULL;
        copy_first(self, own, file->arena);
    } else {
        merge_type(self, stored, &own->type);
        merge_dictionary(self, own);
        merge_metadata(self, stored, &own->metadata);
    }
    if (own->index_bits && !rap_field_is_nested(stored))
        rap_categories_merge(&self->categories, &file->categories[shape->first_leaf], file->arena);
    merge_children(file, self, shape, embedded, is_entry);
}

void rap_arrow_merge_add(rap_arrow_merge *merge, const rap_parquet_shape *stored,
                         const rap_embedded_field *schema, const rap_categories *categories) {
    merge_children(&(file_merge){merge->arena, categories}, &merge->root, stored, schema, false);
}

bool rap_arrow_merge_is_ordered(const rap_arrow_merge *merge, const char *column) {
    const merged_field *known = find_child(&merge->root, column, 0);
    return known && known->arrow.index_bits && known->arrow.is_ordered;
}

static uint64_t mix(uint64_t digest, rap_bytes bytes) {
    return XXH3_64bits_withSeed(bytes.data, bytes.size, digest);
}

static uint64_t digest_field(const merged_field *self) {
    const rap_embedded_field *arrow = &self->arrow;
    const rap_categories *order = arrow->is_ordered ? &self->categories : &(rap_categories){0};
    /* Parquet's own types say as much as these. */
    bool is_plain = arrow->type.id <= RAP_ARROW_BOOL || arrow->type.id == RAP_ARROW_STRUCT;
    rap_embedded_type type = is_plain ? (rap_embedded_type){0} : arrow->type;
    const int64_t facts[] = {type.id,           type.scalars[0],        type.scalars[1],
                             type.scalars[2],   arrow->index_bits != 0, order->is_ordered,
                             order->is_disputed};
    uint64_t digest = mix(XXH3_64bits(facts, sizeof facts), rap_bytes_of_text(self->name));
    digest = mix(digest, self->zone);
    for (size_t i = 0; i < order->values.count; i++) digest = mix(digest, order->values.items[i]);
    for (size_t i = 0; i < arrow->metadata.count; i++) {
        rap_parquet_key_value pair = arrow->metadata.items[i];
        if (rap_bytes_starts_with(pair.key, EXTENSION_PREFIX))
            digest += mix(mix(0, pair.key), pair.value);
    }
    for (size_t i = 0; i < self->children.count; i++)
        digest =
            XXH3_64bits_withSeed(&digest, sizeof digest, digest_field(&self->children.items[i]));
    return digest;
}

uint64_t rap_arrow_merge_meaning(const rap_arrow_merge *merge, const char *column) {
    const merged_field *known = find_child(&merge->root, column, 0);
    return known ? digest_field(known) : 0;
}

/* ---- Fitting ---- */

rap_embedded_field rap_embedded_schema_of(const rap_field *schema, rap_arena *arena) {
    rap_buffer message = {0};
    rap_arrow_put_schema(&message, schema);
    rap_embedded_field out;
    rap_embedded_schema_parse(rap_buffer_release(&message, arena), arena, &out);
    return out;
}

/* Arrow readers see a Variant as the struct that it is stored as. */
static rap_field stored_form(const rap_parquet_shape *shape, rap_arena *arena) {
    rap_field field = *shape->field;
    if (field.kind == RAP_KIND_VARIANT) {
        field.kind = RAP_KIND_STRUCT;
        shape = shape->children;
    }
    rap_field *children = RAP_NEW(arena, rap_field, shape->child_count);
    for (size_t i = 0; i < shape->child_count; i++)
        children[i] = stored_form(&shape->children[i], arena);
    field.children = children;
    field.child_count = shape->child_count;
    return field;
}

typedef struct {
    rap_arena *arena;
    const rap_categories **categories;
} arrow_fit;

/* Rows of several files can bring more categories than a narrow index counts. */
static void fit_dictionary(const merged_field *known, rap_embedded_field *out) {
    size_t count = known->categories.is_disputed ? 0 : known->categories.values.count;
    bool fits = count && count <= (known->arrow.index_bits < 16 ? INT8_MAX : INT16_MAX);
    out->index_bits = fits ? known->arrow.index_bits : RAP_MAX(known->arrow.index_bits, 32);
    out->has_signed_index = known->arrow.has_signed_index;
    out->is_ordered = known->arrow.is_ordered;
}

static void fit_metadata(const merged_field *known, bool is_same, rap_arena *arena,
                         rap_embedded_field *out) {
    const rap_parquet_key_value *id = rap_key_value_find(&out->metadata, FIELD_ID_KEY);
    rap_key_value_list pairs = {0};
    for (size_t i = 0; i < known->arrow.metadata.count; i++) {
        rap_parquet_key_value pair = known->arrow.metadata.items[i];
        if (!rap_bytes_equal(pair.key, FIELD_ID_KEY) &&
            (is_same || !rap_bytes_starts_with(pair.key, EXTENSION_PREFIX)))
            *RAP_PUSH(arena, &pairs) = pair;
    }
    if (id) *RAP_PUSH(arena, &pairs) = *id;
    out->metadata = pairs;
}

static rap_status fit_field(const arrow_fit *self, const merged_field *known,
                            const rap_parquet_shape *shape, bool is_entry, rap_embedded_field *out);

static rap_status fit_children(const arrow_fit *self, const merged_field *known,
                               const rap_parquet_shape *shape, bool is_entry,
                               rap_embedded_field *out) {
    const rap_field *field = shape->field;
    for (size_t i = 0; i < out->children.count; i++)
        RAP_TRY(fit_field(self, find_child(known, pairing_name(field, i, is_entry), i),
                          &shape->children[i], field->kind == RAP_KIND_MAP,
                          &out->children.items[i]));
    return RAP_OK;
}

static rap_status fit_field(const arrow_fit *self, const merged_field *known,
                            const rap_parquet_shape *shape, bool is_entry,
                            rap_embedded_field *out) {
    const rap_field *field = shape->field;
    if (!known || field->kind == RAP_KIND_VARIANT) return RAP_OK;
    if (known->has_disputed_extension)
        return rap_status_with_hint(
            rap_fail(RAP_FAILED_PRECONDITION,
                     "the source's files give `%s` different Arrow extension types, or different "
                     "units or coordinate systems in one",
                     field->name),
            "rewrite the files of each kind by themselves, or --drop the column");
    if (known->has_lost_order)
        RAP_LOG(RAP_LOG_WARNING, NULL,
                "only some of the source's files order a column's categories",
                RAP_LOG_TEXT("column", field->name));

    bool is_same = is_same_type(&known->stored, field);
    if (is_same && known->arrow.type.id) {
        out->type = known->arrow.type;
    } else if (known->zone.size && field->kind == RAP_KIND_TIMESTAMP) {
        out->type.has_slot[ZONE_SLOT] = true;
        out->type.items = known->zone;
    }
    if (is_same && known->arrow.index_bits && !rap_field_is_nested(field)) {
        fit_dictionary(known, out);
        self->categories[shape->first_leaf] = &known->categories;
    }
    fit_metadata(known, is_same, self->arena, out);
    return fit_children(self, known, shape, is_entry, out);
}

rap_status rap_arrow_merge_fit(const rap_arrow_merge *merge, const rap_parquet_schema *file,
                               const char *grouped, rap_arena *arena, rap_embedded_field *out,
                               const rap_categories **categories) {
    rap_field stored = stored_form(file->shape, arena);
    *out = rap_embedded_schema_of(&stored, arena);
    arrow_fit self = {arena, categories};
    for (size_t i = 0; i < out->children.count; i++) {
        const rap_parquet_shape *shape = &file->shape->children[i];
        rap_embedded_field *column = &out->children.items[i];
        RAP_TRY(
            grouped && strcmp(column->name, grouped) == 0
                ? fit_children(&self, &merge->root, shape->children, false, column->children.items)
                : fit_field(&self, find_child(&merge->root, column->name, i), shape, false,
                            column));
    }
    return RAP_OK;
}
