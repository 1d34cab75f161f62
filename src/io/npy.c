#include "io/npy.h"

#include "io/elements.h"
#include "io/unicode.h"
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define MAGIC_SIZE 6
#define HEAD_ALIGNMENT 64
/* Strings of width 0 take no room in a file, so its size does not bound their number. */
#define MAX_EMPTY_STRINGS ((size_t)1 << 24)

static const struct {
    dtype type;
    const char *code;
} numpy_types[] = {
    {DT_BOOL, "b1"},      {DT_INT8, "i1"},        {DT_INT16, "i2"},   {DT_INT32, "i4"},
    {DT_INT64, "i8"},     {DT_UINT8, "u1"},       {DT_UINT16, "u2"},  {DT_UINT32, "u4"},
    {DT_UINT64, "u8"},    {DT_FLOAT16, "f2"},     {DT_FLOAT32, "f4"}, {DT_FLOAT64, "f8"},
    {DT_COMPLEX64, "c8"}, {DT_COMPLEX128, "c16"},
};

typedef struct npy_header {
    dtype type;
    size_t item_size;
    size_t word_size; /* what a change of byte order reverses */
    bool big_endian, fortran_order, unicode;
    int rank;
    int64_t dims[MAX_RANK];
} npy_header;

/* The header is a Python literal. Each of these takes one token from the front of `text`. */

static void advance(str *text, size_t size)
{
    *text = (str){text->data + size, text->size - size};
}

static void skip_space(str *text)
{
    while (text->size > 0 && isspace((unsigned char)text->data[0]))
        advance(text, 1);
}

static bool take(str *text, const char *token)
{
    skip_space(text);
    if (!str_starts_with(*text, token))
        return false;
    advance(text, strlen(token));
    return true;
}

static bool take_string(str *out, str *text)
{
    if (!take(text, "'") && !take(text, "\""))
        return false;
    const char *end = memchr(text->data, text->data[-1], text->size);
    if (!end)
        return false;
    *out = (str){text->data, (size_t)(end - text->data)};
    advance(text, out->size + 1);
    return true;
}

static bool take_size(int64_t *out, str *text)
{
    skip_space(text);
    size_t digits = 0;
    while (digits < text->size && isdigit((unsigned char)text->data[digits]))
        digits++;
    if (!str_to_int(out, (str){text->data, digits}))
        return false;
    advance(text, digits);
    take(text, "L"); /* from Python 2 */
    return true;
}

static oxp_status bad_header(void)
{
    return error_new(OXP_E_FORMAT, "the .npy header is damaged");
}

static oxp_status parse_shape(npy_header *h, str *text)
{
    if (!take(text, "("))
        return bad_header();
    for (h->rank = 0; !take(text, ")"); h->rank++) {
        if (h->rank == MAX_RANK)
            return error_new(OXP_E_LIMIT, "the array has more than %d dimensions", MAX_RANK);
        if (!take_size(&h->dims[h->rank], text))
            return bad_header();
        take(text, ",");
    }
    return OXP_OK;
}

static dtype type_of_code(str code)
{
    for (size_t i = 0; i < COUNT_OF(numpy_types); i++)
        if (str_is(code, numpy_types[i].code))
            return numpy_types[i].type;
    /* What numpy.save makes of the only two ml_dtypes types that it leaves recognisable. */
    if (str_is(code, "V2"))
        return DT_BFLOAT16;
    if (str_is(code, "f1"))
        return DT_FLOAT8E5M2;
    return str_is(code, "?") ? DT_BOOL : DT_UNKNOWN;
}

static oxp_status parse_type_code(npy_header *h, str descr)
{
    str code = descr;
    h->big_endian = take(&code, ">");
    if (!h->big_endian && !take(&code, "<") && !take(&code, "|"))
        take(&code, "=");
    if (str_starts_with(code, "O"))
        return error_new(
            OXP_E_FORMAT,
            "the array holds pickled Python objects, which are never "
            "loaded; save an array of numbers or strings, and a dict with numpy.savez");
    h->unicode = take(&code, "U");
    if (h->unicode || take(&code, "S")) {
        int64_t width;
        if (!take_size(&width, &code) || width > INT32_MAX)
            return bad_header();
        h->type = DT_STRING;
        h->word_size = h->unicode ? 4 : 1;
        h->item_size = (size_t)width * h->word_size;
        return OXP_OK;
    }
    if (str_is(code, "V1"))
        return error_new(OXP_E_FORMAT, "numpy.save did not record which one-byte type the array "
                                       "has; save array.view([(array.dtype.name, 'u1')]) instead");
    h->type = type_of_code(code);
    if (h->type == DT_UNKNOWN)
        return error_new(OXP_E_UNSUPPORTED, "ONNX has no type like NumPy's \"%.*s\"",
                         STR_ARG(descr));
    h->item_size = element_size(h->type);
    h->word_size = h->item_size / (dtype_class_of(h->type) == CLASS_COMPLEX ? 2 : 1);
    return OXP_OK;
}

/* A type that NumPy lacks is a record with one field, which bears the type's name. */
static oxp_status parse_descr(npy_header *h, str *text)
{
    str code;
    if (take_string(&code, text))
        return parse_type_code(h, code);
    if (!take(text, "["))
        return bad_header();
    str name;
    if (take(text, "(") && take_string(&name, text) && take(text, ",") &&
        take_string(&code, text) && take(text, ")") && take(text, "]")) {
        OXP_TRY(parse_type_code(h, code));
        dtype named = dtype_from_name(name);
        if (dtype_is_integer(h->type) && named != DT_UNKNOWN && named != DT_STRING &&
            element_size(named) == h->item_size) {
            h->type = named;
            return OXP_OK;
        }
    }
    return error_new(OXP_E_UNSUPPORTED, "the array holds records; save each field as an array");
}

static oxp_status parse_header(npy_header *h, str text)
{
    if (!take(&text, "{"))
        return bad_header();
    h->rank = -1;
    for (str key; take_string(&key, &text) && take(&text, ":"); take(&text, ",")) {
        if (str_is(key, "descr"))
            OXP_TRY(parse_descr(h, &text));
        else if (str_is(key, "shape"))
            OXP_TRY(parse_shape(h, &text));
        else if (str_is(key, "fortran_order") && take(&text, "True"))
            h->fortran_order = true;
        else if (!str_is(key, "fortran_order") || !take(&text, "False"))
            return bad_header();
    }
    return take(&text, "}") && h->rank >= 0 && h->type != DT_UNKNOWN ? OXP_OK : bad_header();
}

/* Leaves the elements in `bytes`. */
static oxp_status take_header(npy_header *h, str *bytes)
{
    if (!str_starts_with(*bytes, MAGIC))
        return error_new(OXP_E_FORMAT, "not a NumPy array: the .npy signature is missing");
    const unsigned char *b = (const unsigned char *)bytes->data;
    if (bytes->size >= 12) {
        if (b[6] < 1 || b[6] > 3)
            return error_new(OXP_E_UNSUPPORTED, "version %d of the .npy format is not known", b[6]);
        size_t start = b[6] == 1 ? 10 : 12;
        size_t size = 0;
        for (size_t i = start; i > 8; i--)
            size = size << 8 | b[i - 1];
        if (size <= bytes->size - start) {
            str text = {bytes->data + start, size};
            advance(bytes, start + size);
            return parse_header(h, text);
        }
    }
    return error_new(OXP_E_FORMAT, "the file is cut short, inside its .npy header");
}

static void to_row_major(char *to, const char *from, const npy_header *h, size_t count)
{
    size_t strides[MAX_RANK] = {0};
    int64_t index[MAX_RANK] = {0};
    for (int axis = 0; axis < h->rank; axis++)
        strides[axis] = axis == 0 ? h->item_size : strides[axis - 1] * (size_t)h->dims[axis - 1];
    size_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        memcpy(to + i * h->item_size, from + offset, h->item_size);
        for (int axis = h->rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++index[axis] < h->dims[axis])
                break;
            offset -= strides[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
}

static void reverse_words(char *bytes, size_t size, size_t word_size)
{
    for (char *word = bytes; word < bytes + size; word += word_size) {
        for (size_t low = 0, high = word_size - 1; low < high; low++, high--) {
            char kept = word[low];
            word[low] = word[high];
            word[high] = kept;
        }
    }
}

/* Adds one string to `text`, without the NULs that pad it. */
static oxp_status decode_string(buffer *text, const char *item, const npy_header *h)
{
    size_t size = h->item_size;
    while (size > 0 && item[size - 1] == 0)
        size--;
    if (!h->unicode) {
        buffer_add(text, item, size);
        return OXP_OK;
    }
    for (size_t at = 0; at < size; at += 4) {
        uint32_t point;
        memcpy(&point, item + at, 4);
        if (!utf8_add(text, point))
            return error_new(OXP_E_FORMAT, "a string holds U+%" PRIX32 ", which is no character",
                             point);
    }
    return OXP_OK;
}

static oxp_status decode_strings(oxp_tensor *t, const char *items, const npy_header *h)
{
    buffer text = {0};
    oxp_status status = OXP_OK;
    for (size_t i = 0; i < t->count && !status; i++) {
        size_t before = text.size;
        status = decode_string(&text, items + i * h->item_size, h);
        t->s[i].size = text.size - before;
    }
    if (!status)
        status = buffer_status(&text);
    if (!status) {
        const char *next = buffer_text(&text);
        for (size_t i = 0; i < t->count; next += t->s[i++].size)
            t->s[i].data = next;
        status = tensor_own_strings(t);
    }
    buffer_free(&text);
    return status;
}

static oxp_status from_native(oxp_tensor **out, block *owner, const char *items,
                              const npy_header *h)
{
    if (h->type != DT_STRING)
        return tensor_from_elements(out, owner, items, h->type, h->rank, h->dims);
    oxp_tensor *t;
    OXP_TRY(tensor_new(&t, NULL, DT_STRING, FORM_WIDE, h->rank, h->dims));
    oxp_status status = decode_strings(t, items, h);
    if (status)
        tensor_unref(t);
    else
        *out = t;
    return status;
}

oxp_status npy_read(oxp_tensor **out, block *owner, str bytes)
{
    npy_header h = {0};
    OXP_TRY(take_header(&h, &bytes));
    size_t count;
    size_t size;
    OXP_TRY(shape_count(&count, h.rank, h.dims));
    if (!checked_size(&size, count, h.item_size) || (size == 0 && count > MAX_EMPTY_STRINGS))
        return error_new(OXP_E_LIMIT, "the shape %s is too large", SHAPE_OF(&h));
    if (bytes.size < size)
        return error_new(OXP_E_FORMAT,
                         "the array is cut short: %s%s needs %zu bytes, and %zu are "
                         "there",
                         dtype_name(h.type), SHAPE_OF(&h), size, bytes.size);
    if (bytes.size > size && str_starts_with((str){bytes.data + size, bytes.size - size}, MAGIC))
        return error_new(OXP_E_FORMAT,
                         "several arrays were saved one after another; use numpy.savez");
    bool transposed = h.fortran_order && h.rank > 1;
    bool swapped = h.big_endian && h.word_size > 1;
    if (size == 0 || (!transposed && !swapped))
        return from_native(out, owner, bytes.data, &h);

    block *native;
    OXP_TRY(block_new(&native, NULL, size));
    if (transposed)
        to_row_major(native->data, bytes.data, &h, count);
    else
        memcpy(native->data, bytes.data, size);
    if (swapped)
        reverse_words(native->data, size, h.word_size);
    oxp_status status = from_native(out, native, native->data, &h);
    block_unref(native);
    return status;
}

static void put_number_descr(buffer *head, dtype type)
{
    char order = element_size(type) == 1 ? '|' : '<';
    for (size_t i = 0; i < COUNT_OF(numpy_types); i++) {
        if (numpy_types[i].type == type) {
            buffer_printf(head, "'%c%s'", order, numpy_types[i].code);
            return;
        }
    }
    buffer_printf(head, "[('%s', '%cu%zu')]", dtype_name(type), order, element_size(type));
}

/* Text becomes NumPy's str type; if any string is not UTF-8, all become bytes. */
static oxp_status encode_strings(npy_file *out, const oxp_tensor *t)
{
    bool unicode = true;
    size_t most_bytes = 1;
    size_t most_points = 1;
    for (size_t i = 0; i < t->count; i++) {
        str s = t->s[i];
        if (s.size > 0 && s.data[s.size - 1] == 0)
            return error_new(OXP_E_UNSUPPORTED, "NumPy drops the NUL at the end of a string; "
                                                "write .pb files instead");
        size_t points = 0;
        unicode = unicode && utf8_count(&points, s);
        most_points = MAX(most_points, points);
        most_bytes = MAX(most_bytes, s.size);
    }
    buffer_printf(&out->head, unicode ? "'<U%zu'" : "'|S%zu'", unicode ? most_points : most_bytes);
    size_t width = unicode ? 4 * most_points : most_bytes;
    int64_t dims[] = {(int64_t)t->count, (int64_t)width};
    OXP_TRY(tensor_new(&out->keeper, NULL, DT_UINT8, FORM_STORED, 2, dims));
    for (size_t i = 0; i < t->count; i++) {
        char *item = memset((char *)out->keeper->data + i * width, 0, width);
        str s = t->s[i];
        if (!unicode && s.size > 0)
            memcpy(item, s.data, s.size);
        for (; unicode && s.size > 0; item += 4) {
            uint32_t point = utf8_take(&s);
            memcpy(item, &point, 4);
        }
    }
    return OXP_OK;
}

oxp_status npy_encode(npy_file *out, block_cache *cache, const oxp_tensor *t)
{
    *out = (npy_file){0};
    if (t->kind != KIND_TENSOR)
        return error_new(OXP_E_ARGUMENT, "a .npy file cannot hold a sequence, a map or an empty "
                                         "optional; write .npz or .pb instead");
    buffer *head = &out->head;
    buffer_add(head, MAGIC "\1\0\0\0", MAGIC_SIZE + 4);
    buffer_puts(head, "{'descr': ");
    if (t->type == DT_STRING) {
        OXP_TRY(encode_strings(out, t));
    } else {
        put_number_descr(head, t->type);
        OXP_TRY(tensor_to_elements(&out->keeper, cache, t));
    }
    out->body = (str){out->keeper->data, tensor_bytes(out->keeper)};
    buffer_puts(head, ", 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < t->rank; axis++)
        buffer_printf(head, "%s%" PRId64, axis ? ", " : "", t->dims[axis]);
    buffer_puts(head, t->rank == 1 ? ",), }" : "), }");
    buffer_printf(head, "%*s\n", (int)(HEAD_ALIGNMENT - 1 - head->size % HEAD_ALIGNMENT), "");
    OXP_TRY(buffer_status(head));
    size_t text_size = head->size - MAGIC_SIZE - 4;
    head->data[MAGIC_SIZE + 2] = (char)text_size;
    head->data[MAGIC_SIZE + 3] = (char)(text_size >> 8);
    return OXP_OK;
}

void npy_file_free(npy_file *file)
{
    buffer_free(&file->head);
    tensor_unref(file->keeper);
}
