#include "report/json.h"

#include <math.h>
#include <string.h>

json_at doc_start(json_doc *doc)
{
    doc->root = json_object();
    doc->failed = !doc->root;
    return (json_at){doc, doc->root};
}

json_t *doc_finish(json_doc *doc)
{
    json_t *root = doc->root;
    doc->root = NULL;
    if (!doc->failed)
        return root;
    json_decref(root);
    return NULL;
}

/* The length of the longest start of `s` that is UTF-8 without a NUL. */
static size_t clean_length(str s)
{
    size_t at = 0;
    while (at < s.size && s.data[at]) {
        size_t length = str_utf8_length((str){s.data + at, s.size - at});
        if (length == 0)
            break;
        at += length;
    }
    return at;
}

static void add_as_utf8(buffer *out, str s)
{
    while (s.size > 0) {
        size_t length = clean_length(s);
        buffer_add(out, s.data, length);
        if (length < s.size)
            buffer_printf(out, "\\x%02x", (unsigned char)s.data[length++]);
        s = (str){s.data + length, s.size - length};
    }
}

static json_t *string_of(str s)
{
    if (clean_length(s) == s.size)
        return json_stringn_nocheck(s.data ? s.data : "", s.size);
    buffer text = {0};
    add_as_utf8(&text, s);
    json_t *string = text.failed ? NULL : json_stringn_nocheck(text.data, text.size);
    buffer_free(&text);
    return string;
}

/* jansson takes `value` even when it fails, and fails on a NULL container or value. */
static bool attach_named(json_at at, str key, json_t *value)
{
    json_t *name = string_of(key);
    bool failed = json_object_set_new_nocheck(at.value, json_string_value(name), value) != 0;
    json_decref(name);
    at.doc->failed |= failed;
    return !failed;
}

static bool attach(json_at at, const char *key, json_t *value)
{
    if (key && clean_length(str_of(key)) < strlen(key))
        return attach_named(at, str_of(key), value);
    bool failed = (key ? json_object_set_new_nocheck(at.value, key, value)
                       : json_array_append_new(at.value, value)) != 0;
    at.doc->failed |= failed;
    return !failed;
}

void put_json(json_at at, const char *key, json_t *value)
{
    attach(at, key, value);
}

void put_json_named(json_at at, str key, json_t *value)
{
    attach_named(at, key, value);
}

json_at put_object(json_at at, const char *key)
{
    json_t *object = json_object();
    return (json_at){at.doc, attach(at, key, object) ? object : NULL};
}

json_at put_array(json_at at, const char *key)
{
    json_t *array = json_array();
    return (json_at){at.doc, attach(at, key, array) ? array : NULL};
}

void put_null(json_at at, const char *key)
{
    attach(at, key, json_null());
}

void put_bool(json_at at, const char *key, bool value)
{
    attach(at, key, json_boolean(value));
}

void put_int(json_at at, const char *key, int64_t value)
{
    attach(at, key, json_integer(value));
}

void put_number(json_at at, const char *key, double value)
{
    if (isfinite(value))
        attach(at, key, json_real(value));
    else if (isnan(value))
        put_text(at, key, "nan");
    else
        put_text(at, key, value > 0 ? "inf" : "-inf");
}

void put_name(json_at at, const char *key, str name)
{
    attach(at, key, string_of(name));
}

void put_measure(json_at at, const char *key, double value)
{
    if (isnan(value))
        put_null(at, key);
    else
        put_number(at, key, value);
}

void put_text(json_at at, const char *key, const char *text)
{
    attach(at, key, text ? string_of(str_of(text)) : json_null());
}

void put_buffer(json_at at, const char *key, const buffer *text)
{
    attach(at, key, text->failed ? NULL : string_of(buffer_str(text)));
}

void put_printf(json_at at, const char *key, const char *format, ...)
{
    buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    put_buffer(at, key, &text);
    buffer_free(&text);
}

void put_node(json_at at, const char *key, const oxp_node *node)
{
    attach(at, key, node ? string_of(node_label(node)) : json_null());
}

void put_shape(json_at at, const char *key, int rank, const int64_t *dims)
{
    if (rank < 0) {
        put_null(at, key);
        return;
    }
    json_at shape = put_array(at, key);
    for (int axis = 0; axis < rank; axis++)
        put_int(shape, NULL, dims[axis]);
}

void put_declared_shape(json_at at, const char *key, const value_type *type)
{
    if (type->rank < 0) {
        put_null(at, key);
        return;
    }
    json_at shape = put_array(at, key);
    for (int axis = 0; axis < type->rank; axis++) {
        const type_dim *dim = &type->dims[axis];
        if (dim->size >= 0)
            put_int(shape, NULL, dim->size);
        else if (dim->symbol.size > 0)
            put_name(shape, NULL, dim->symbol);
        else
            put_null(shape, NULL);
    }
}

const json_t *get_json(const json_t *from, const char *key)
{
    const json_t *value = key ? json_object_get(from, key) : from;
    return json_is_null(value) ? NULL : value;
}

const char *get_text(const json_t *from, const char *key)
{
    const char *text = json_string_value(get_json(from, key));
    return text ? text : "";
}

int64_t get_int(const json_t *from, const char *key)
{
    return json_integer_value(get_json(from, key));
}

double get_number(const json_t *from, const char *key)
{
    const json_t *value = get_json(from, key);
    if (json_is_number(value))
        return json_number_value(value);
    const char *text = get_text(value, NULL);
    if (strcmp(text, "inf") == 0)
        return INFINITY;
    return strcmp(text, "-inf") == 0 ? -INFINITY : NAN;
}

bool get_bool(const json_t *from, const char *key)
{
    const json_t *value = get_json(from, key);
    return json_is_true(value);
}

bool get_is(const json_t *from, const char *key, const char *text)
{
    return str_is(str_of(get_text(from, key)), text);
}

size_t get_count(const json_t *from, const char *key)
{
    const json_t *value = get_json(from, key);
    return json_array_size(value) + json_object_size(value);
}

const json_t *get_item(const json_t *from, const char *key, size_t index)
{
    return json_array_get(get_json(from, key), index);
}
