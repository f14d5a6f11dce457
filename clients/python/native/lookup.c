/* Runs a rap_client.requests.Request, a page at a time. */
#include "clients/python/native/native.h"
#include "lib/base/vector.h"
#include "librap/statement.h"

static const char LOOKUP[] = "rap.lookup";

/* ---- The request ---- */

/* An integer is spelled, as rap_client spells it, so that it suits any column. */
static bool spell_integer(rap_arena *arena, PyObject *value, rap_scalar *out) {
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow && number >= 0) {
        char *end = (char *)rap_arena_allocate(arena, 20) + 20, *start = end;
        do *--start = (char)('0' + number % 10);
        while (number /= 10);
        *out = (rap_scalar){.data = start, .size = (size_t)(end - start)};
        return true;
    }
    RAP_PY_OWNED spelling = PyErr_Occurred() ? NULL : PyObject_Str(value);
    const char *text = spelling ? rap_py_text(spelling) : NULL;
    if (!text) return false;
    *out =
        (rap_scalar){.data = rap_arena_text(arena, rap_bytes_of_text(text)), .size = strlen(text)};
    return true;
}

static bool read_scalar(rap_arena *arena, PyObject *value, rap_scalar *out) {
    Py_ssize_t size = 0;
    char *bytes = NULL;
    if (PyUnicode_Check(value)) {
        const char *text = PyUnicode_AsUTF8AndSize(value, &size);
        *out = (rap_scalar){.data = text, .size = (size_t)size};
        return text != NULL;
    }
    if (PyBool_Check(value)) {
        *out = (rap_scalar){RAP_SCALAR_BOOLEAN, .integer = value == Py_True};
        return true;
    }
    if (PyFloat_CheckExact(value)) {
        *out = (rap_scalar){RAP_SCALAR_REAL, .real = PyFloat_AsDouble(value)};
        return true;
    }
    if (!PyBytes_Check(value)) return spell_integer(arena, value, out);
    if (PyBytes_AsStringAndSize(value, &bytes, &size) < 0) return false;
    *out = (rap_scalar){RAP_SCALAR_BINARY, .data = bytes, .size = (size_t)size};
    return true;
}

static rap_scalar *read_scalars(rap_arena *arena, PyObject *tuple, size_t *count) {
    *count = (size_t)PyTuple_Size(tuple);
    rap_scalar *scalars = RAP_NEW_RAW(arena, rap_scalar, *count + 1);
    for (size_t i = 0; i < *count; i++)
        if (!read_scalar(arena, PyTuple_GetItem(tuple, (Py_ssize_t)i), &scalars[i])) return NULL;
    return scalars;
}

/* As text, a lone part that starts with a bracket would be taken for a JSON array. */
static rap_scalar *read_parts(rap_arena *arena, PyObject *tuple, size_t *count) {
    rap_scalar *parts = read_scalars(arena, tuple, count);
    if (parts && *count == 1 && parts->size && *(const char *)parts->data == '[')
        parts->kind = RAP_SCALAR_BINARY;
    return parts;
}

static bool add_key(rap_statement *statement, rap_arena *arena, const char *field, PyObject *key) {
    rap_scalar single, *parts = &single;
    size_t count = 1;
    if (!PyTuple_Check(key)) {
        if (!read_scalar(arena, key, &single)) return false;
    } else {
        parts = read_parts(arena, key, &count);
        if (!parts) return false;
    }
    rap_statement_add_key(statement, field, parts, count);
    return true;
}

static bool add_values(rap_statement *statement, rap_arena *arena, PyObject *values) {
    PyObject *name, *list;
    for (Py_ssize_t at = 0; PyDict_Next(values, &at, &name, &list);) {
        const char *field = rap_py_text(name);
        Py_ssize_t count = field ? PyList_Size(list) : -1;
        if (count < 0) return false;
        for (Py_ssize_t i = 0; i < count; i++)
            if (!add_key(statement, arena, field, PyList_GetItem(list, i))) return false;
    }
    return true;
}

static bool set_option(rap_statement *statement, const char *field, PyObject *value) {
    if (PyList_Check(value)) {
        for (Py_ssize_t i = 0; i < PyList_Size(value); i++)
            if (!set_option(statement, field, PyList_GetItem(value, i))) return false;
        return true;
    }
    RAP_PY_OWNED spelling = PyUnicode_Check(value) ? Py_NewRef(value) : PyObject_Str(value);
    const char *text = spelling ? rap_py_text(spelling) : NULL;
    if (text) rap_statement_set(statement, field, text);
    return text != NULL;
}

static bool set_options(rap_statement *statement, PyObject *options) {
    PyObject *name, *value;
    for (Py_ssize_t at = 0; PyDict_Next(options, &at, &name, &value);) {
        const char *field = rap_py_text(name);
        if (!field || !set_option(statement, field, value)) return false;
    }
    return true;
}

static bool add_conditions(rap_statement *statement, rap_arena *arena, PyObject *conditions) {
    for (Py_ssize_t i = 0; i < PyList_Size(conditions); i++) {
        PyObject *name, *list;
        const char *op;
        if (!PyArg_ParseTuple(PyList_GetItem(conditions, i), "UsO", &name, &op, &list))
            return false;
        const char *column = rap_py_text(name);
        RAP_PY_OWNED tuple = column ? PyList_AsTuple(list) : NULL;
        size_t count;
        const rap_scalar *values = tuple ? read_scalars(arena, tuple, &count) : NULL;
        if (!values) return false;
        rap_statement_add_condition(statement, column, op, values, count);
    }
    return true;
}

static void free_lookup(PyObject *handle) {
    rap_statement_free(PyCapsule_GetPointer(handle, LOOKUP));
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *arguments) {
    RAP_ARENA(arena);
    PyObject *lake_handle, *name, *options, *values, *conditions;
    const char *timeout;
    int kind;
    if (!PyArg_ParseTuple(arguments, "OiUO!O!O!z", &lake_handle, &kind, &name, &PyDict_Type,
                          &options, &PyDict_Type, &values, &PyList_Type, &conditions, &timeout))
        return NULL;
    rap_lake *lake = rap_py_lake(lake_handle);
    const char *dataset = lake ? rap_py_text(name) : NULL;
    if (!dataset) return NULL;
    rap_statement *statement = rap_statement_new(lake, (rap_statement_kind)kind, dataset);
    if (timeout) rap_statement_set(statement, "timeout", timeout);
    bool is_set = set_options(statement, options) && add_values(statement, &arena, values) &&
                  add_conditions(statement, &arena, conditions);
    PyObject *handle = is_set ? PyCapsule_New(statement, LOOKUP, free_lookup) : NULL;
    if (!handle) rap_statement_free(statement);
    return handle;
}

/* ---- Pages ---- */

/* What is left of a page once its statement is freed. pyarrow moves what it imports, which leaves
 * `release` NULL. */
typedef struct {
    rap_statement_page shown;
    rap_buffer cursor;
    struct ArrowArray rows;
    struct ArrowSchema schema;
    rap_buffer signature; /* Equal for equal schemas. */
} taken_page;

static void release_page(taken_page *page) {
    if (page->schema.release) page->schema.release(&page->schema);
    if (page->rows.release) page->rows.release(&page->rows);
    rap_buffer_free(&page->cursor);
    rap_buffer_free(&page->signature);
}

/* Metadata is a count of pairs, then each key and value after its size. */
static size_t metadata_size(const char *metadata) {
    if (!metadata) return 0;
    int32_t pairs, size;
    size_t end = sizeof pairs;
    memcpy(&pairs, metadata, sizeof pairs);
    for (int32_t i = 0; i < 2 * pairs; i++, end += sizeof size + (size_t)size)
        memcpy(&size, metadata + end, sizeof size);
    return end;
}

static void put_signature(rap_buffer *out, const struct ArrowSchema *schema) {
    rap_buffer_put_sized(out, rap_bytes_of_text(schema->format));
    rap_buffer_put_sized(out, rap_bytes_of_text(schema->name));
    rap_buffer_put_sized(out, rap_bytes_of(schema->metadata, metadata_size(schema->metadata)));
    rap_buffer_put_varint(out, (uint64_t)schema->flags);
    rap_buffer_put_varint(out, (uint64_t)schema->n_children);
    for (int64_t i = 0; i < schema->n_children; i++) put_signature(out, schema->children[i]);
}

/* It runs without the GIL. */
static rap_error *take_page(rap_statement *statement, const rap_observer *observer, bool as_arrow,
                            taken_page *out) {
    const rap_statement_page *page;
    RAP_TRY(rap_statement_next(statement, observer, &page));
    out->shown = *page;
    if (page->next_cursor) {
        rap_buffer_put_text(&out->cursor, page->next_cursor);
        out->shown.next_cursor = rap_buffer_text(&out->cursor);
    }
    if (!as_arrow) return RAP_OK;
    RAP_TRY(rap_statement_arrow(statement, &out->schema, &out->rows));
    put_signature(&out->signature, &out->schema);
    return RAP_OK;
}

/* pyarrow's importers, and the schemas that it has imported, by signature. Importing a schema costs
 * more than importing the rows. */
static struct { PyObject *import_schema, *import_batch, *schemas; } arrow;

enum { MOST_SCHEMAS = 256 };

static bool find_importer(PyObject **importer, const char *type_name) {
    RAP_PY_OWNED type = *importer ? NULL : rap_py_import("pyarrow", type_name);
    if (type) *importer = PyObject_GetAttrString(type, "_import_from_c");
    return *importer != NULL;
}

static PyObject *import_schema(taken_page *page) {
    if (!arrow.schemas) arrow.schemas = PyDict_New();
    RAP_PY_OWNED signature = PyBytes_FromStringAndSize((const char *)page->signature.data,
                                                       (Py_ssize_t)page->signature.size);
    if (!arrow.schemas || !signature) return NULL;
    PyObject *known = PyDict_GetItem(arrow.schemas, signature);
    if (known) return Py_NewRef(known);
    RAP_PY_OWNED schema = PyObject_CallFunction(arrow.import_schema, "k", (uintptr_t)&page->schema);
    if (PyDict_Size(arrow.schemas) >= MOST_SCHEMAS) PyDict_Clear(arrow.schemas);
    if (!schema || PyDict_SetItem(arrow.schemas, signature, schema) < 0) return NULL;
    return Py_NewRef(schema);
}

static PyObject *import_batch(taken_page *page) {
    if (!find_importer(&arrow.import_schema, "Schema") ||
        !find_importer(&arrow.import_batch, "RecordBatch"))
        return NULL;
    RAP_PY_OWNED schema = import_schema(page);
    if (!schema) return NULL;
    return PyObject_CallFunction(arrow.import_batch, "kO", (uintptr_t)&page->rows, schema);
}

static PyObject *next_page(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *handle;
    int as_arrow;
    if (!PyArg_ParseTuple(arguments, "Op", &handle, &as_arrow)) return NULL;
    rap_statement *statement = PyCapsule_GetPointer(handle, LOOKUP);
    if (!statement) return NULL;
    RAP_CLEANUP(release_page) taken_page page = {0};
    const rap_statement_page *shown = &page.shown;
    rap_py_call call;
    rap_py_call_begin(&call, NULL);
    rap_error *error = take_page(statement, &call.observer, as_arrow, &page);
    bool is_spent = as_arrow && shown->is_last;
    if (is_spent) rap_statement_free(statement); /* While other threads run Python. */
    bool has_page = rap_py_call_end(&call, error);
    if (is_spent) {
        PyCapsule_SetDestructor(handle, NULL);
        PyCapsule_SetName(handle, NULL);
    }
    if (!has_page) return NULL;

    RAP_PY_OWNED total =
        shown->total_rows < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(shown->total_rows);
    RAP_PY_OWNED rows = as_arrow ? import_batch(&page) : rap_py_rows(rap_statement_rows(statement));
    if (!rows || !total) return NULL;
    return Py_BuildValue("(OkOz)O", rows, shown->version, total, shown->next_cursor,
                         shown->is_last ? Py_True : Py_False);
}

/* ---- Hiding ---- */

/* The parts of a list of keys in a row. They point into its items. */
static rap_scalar *read_keys(rap_arena *arena, PyObject *keys, size_t *part_count) {
    RAP_VECTOR(rap_scalar) all = {0};
    RAP_RESERVE(arena, &all, 1);
    for (Py_ssize_t i = 0; i < PyList_Size(keys); i++) {
        PyObject *key = PyList_GetItem(keys, i);
        rap_scalar single, *parts = &single;
        size_t count = 1;
        if (PyTuple_Check(key) ? !(parts = read_parts(arena, key, &count))
                               : !read_scalar(arena, key, &single))
            return NULL;
        if (i && count != *part_count) {
            PyErr_SetString(PyExc_ValueError, "the keys differ in their number of parts");
            return NULL;
        }
        *part_count = count;
        for (size_t part = 0; part < count; part++) *RAP_PUSH(arena, &all) = parts[part];
    }
    return all.items;
}

static PyObject *set_hidden(PyObject *Py_UNUSED(module), PyObject *arguments) {
    RAP_ARENA(arena);
    PyObject *handle, *keys, *monitor;
    const char *dataset;
    int hides;
    if (!PyArg_ParseTuple(arguments, "OsO!pO", &handle, &dataset, &PyList_Type, &keys, &hides,
                          &monitor))
        return NULL;
    size_t key_count = (size_t)PyList_Size(keys), part_count = 0;
    rap_lake *lake = rap_py_lake(handle);
    const rap_scalar *parts = lake ? read_keys(&arena, keys, &part_count) : NULL;
    if (!parts) return NULL;
    rap_hide_summary done;
    rap_py_call call;
    rap_py_call_begin(&call, monitor);
    rap_error *error = (hides ? rap_hide : rap_unhide)(lake, dataset, parts, key_count, part_count,
                                                       &call.observer, &done);
    return rap_py_call_end(&call, error) ? PyLong_FromUnsignedLongLong(done.changed_keys) : NULL;
}

PyMethodDef rap_py_lookup_functions[] = {
    {"set_hidden", set_hidden, METH_VARARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {"next_page", next_page, METH_VARARGS, NULL},
    {0},
};
