#include "diff/message.h"

#include "align/content.h"
#include "tensor/proto.h"
#include <inttypes.h>
#include <xxhash.h>

enum {
    DEEPEST = 4 * MAX_NESTING, /* past this a message counts as plain bytes */
    SHOWN_BYTES = 200,
    TENSOR_RAW_DATA = 9,
};

// clang-format off
#define INT(name) {name, WIRE_VARINT}
#define INTS(name) {name, WIRE_VARINT, IS_REPEATED}
#define TEXT(name) {name, WIRE_BYTES}
#define TEXTS(name) {name, WIRE_BYTES, IS_REPEATED}
#define NOTE(name) {name, WIRE_BYTES, IS_DESCRIPTIVE}
#define ONE(name, kind) {name, WIRE_BYTES, 0, MESSAGE_##kind}
#define MANY(name, kind) {name, WIRE_BYTES, IS_REPEATED, MESSAGE_##kind}
#define PROPERTIES {"metadata_props", WIRE_BYTES, IS_REPEATED | IS_DESCRIPTIVE, MESSAGE_PAIR}

static const field_rule rules[MESSAGE_KINDS][FIELD_NUMBERS] = {
    [MESSAGE_MODEL] = {
        [1] = INT("ir_version"), [2] = NOTE("producer_name"), [3] = NOTE("producer_version"),
        [4] = NOTE("domain"), [5] = {"model_version", WIRE_VARINT, IS_DESCRIPTIVE},
        [6] = NOTE("doc_string"), [7] = ONE("graph", GRAPH), [8] = MANY("opset_import", OPSET),
        [14] = PROPERTIES, [20] = MANY("training_info", TRAINING),
        [25] = MANY("functions", FUNCTION), [26] = TEXTS("configuration")},
    [MESSAGE_GRAPH] = {
        [1] = MANY("node", NODE), [2] = NOTE("name"), [5] = MANY("initializer", TENSOR),
        [10] = NOTE("doc_string"), [11] = MANY("input", INFO), [12] = MANY("output", INFO),
        [13] = MANY("value_info", INFO), [14] = MANY("quantization_annotation", ANNOTATION),
        [15] = MANY("sparse_initializer", SPARSE), [16] = PROPERTIES},
    [MESSAGE_FUNCTION] = {
        [1] = TEXT("name"), [4] = TEXTS("input"), [5] = TEXTS("output"), [6] = TEXTS("attribute"),
        [7] = MANY("node", NODE), [8] = NOTE("doc_string"), [9] = MANY("opset_import", OPSET),
        [10] = TEXT("domain"), [11] = MANY("attribute_proto", ATTRIBUTE),
        [12] = MANY("value_info", INFO), [13] = TEXT("overload"), [14] = PROPERTIES},
    [MESSAGE_NODE] = {
        [1] = TEXTS("input"), [2] = TEXTS("output"), [3] = TEXT("name"), [4] = TEXT("op_type"),
        [5] = MANY("attribute", ATTRIBUTE), [6] = NOTE("doc_string"), [7] = TEXT("domain"),
        [8] = TEXT("overload"), [9] = PROPERTIES, [10] = TEXTS("device_configurations")},
    [MESSAGE_ATTRIBUTE] = {
        [1] = TEXT("name"), [2] = {"f", WIRE_FIXED32}, [3] = INT("i"), [4] = TEXT("s"),
        [5] = ONE("t", TENSOR), [6] = ONE("g", GRAPH), [7] = {"floats", WIRE_FIXED32, IS_REPEATED},
        [8] = INTS("ints"), [9] = TEXTS("strings"), [10] = MANY("tensors", TENSOR),
        [11] = MANY("graphs", GRAPH), [13] = NOTE("doc_string"), [14] = ONE("tp", TYPE),
        [15] = MANY("type_protos", TYPE), [20] = INT("type"), [21] = TEXT("ref_attr_name"),
        [22] = ONE("sparse_tensor", SPARSE), [23] = MANY("sparse_tensors", SPARSE)},
    [MESSAGE_INFO] = {
        [1] = TEXT("name"), [2] = ONE("type", TYPE), [3] = NOTE("doc_string"), [4] = PROPERTIES},
    [MESSAGE_TENSOR] = {
        [1] = INTS("dims"), [2] = INT("data_type"), [3] = TEXT("segment"),
        [4] = {"float_data", WIRE_FIXED32, IS_REPEATED}, [5] = INTS("int32_data"),
        [6] = TEXTS("string_data"), [7] = INTS("int64_data"), [8] = TEXT("name"),
        [9] = TEXT("raw_data"), [10] = {"double_data", WIRE_FIXED64, IS_REPEATED},
        [11] = INTS("uint64_data"), [12] = NOTE("doc_string"), [13] = MANY("external_data", PAIR),
        [14] = INT("data_location"), [16] = PROPERTIES},
    [MESSAGE_SPARSE] = {
        [1] = ONE("values", TENSOR), [2] = ONE("indices", TENSOR), [3] = INTS("dims")},
    [MESSAGE_TYPE] = {
        [1] = ONE("tensor_type", TENSOR_TYPE), [4] = ONE("sequence_type", HOLDER_TYPE),
        [5] = ONE("map_type", MAP_TYPE), [6] = TEXT("denotation"), [7] = ONE("opaque_type", PAIR),
        [8] = ONE("sparse_tensor_type", TENSOR_TYPE), [9] = ONE("optional_type", HOLDER_TYPE)},
    [MESSAGE_TENSOR_TYPE] = {[1] = INT("elem_type"), [2] = ONE("shape", SHAPE)},
    [MESSAGE_HOLDER_TYPE] = {[1] = ONE("elem_type", TYPE)},
    [MESSAGE_MAP_TYPE] = {[1] = INT("key_type"), [2] = ONE("value_type", TYPE)},
    [MESSAGE_SHAPE] = {[1] = MANY("dim", DIM)},
    [MESSAGE_DIM] = {
        [1] = {"dim_value", WIRE_VARINT, IS_CHOICE}, [2] = TEXT("dim_param"),
        [3] = TEXT("denotation")},
    [MESSAGE_OPSET] = {[1] = TEXT("domain"), [2] = INT("version")},
    [MESSAGE_PAIR] = {[1] = TEXT("key"), [2] = TEXT("value")},
    [MESSAGE_ANNOTATION] = {
        [1] = TEXT("tensor_name"), [2] = MANY("quant_parameter_tensor_names", PAIR)},
    [MESSAGE_TRAINING] = {
        [1] = ONE("initialization", GRAPH), [2] = ONE("algorithm", GRAPH),
        [3] = MANY("initialization_binding", PAIR), [4] = MANY("update_binding", PAIR)},
};
// clang-format on

const field_rule *rule_numbered(message_kind kind, uint32_t number)
{
    return number < FIELD_NUMBERS && rules[kind][number].name ? &rules[kind][number] : NULL;
}

const field_rule *rule_of(message_kind kind, const wire_field *f)
{
    const field_rule *rule = rule_numbered(kind, f->number);
    bool packed = rule && rule->flags & IS_REPEATED && f->type == WIRE_BYTES;
    return rule && (rule->type == f->type || packed) ? rule : NULL;
}

bool field_is_default(const field_rule *rule, const wire_field *f)
{
    if (!rule || rule->holds || rule->flags & (IS_REPEATED | IS_CHOICE))
        return false;
    return f->type == WIRE_BYTES ? !f->bytes.size : !f->value;
}

static digest extend(digest before, uint64_t low, uint64_t high)
{
    return (digest){hash_mix(before.low, low), hash_mix(before.high ^ before.low, ~high)};
}

static digest extend_by_bytes(digest before, str bytes)
{
    XXH128_hash_t hash = XXH3_128bits(bytes.data, bytes.size);
    return extend(before, hash.low64, hash.high64);
}

static oxp_status find_data_file(block **out, void *context, str location)
{
    const digester *d = context;
    for (size_t i = 0; i < d->model->data_files.count; i++) {
        *out = d->model->data_files.items[i].file;
        if (str_equal(d->model->data_files.items[i].location, location))
            return OXP_OK;
    }
    return error_new(OXP_E_IO, "its external data was not read");
}

/* The tensor as onnx.load leaves it, with the file's bytes in raw_data. */
static void take_external_data(digester *d, digest *fields, str message)
{
    oxp_tensor *t;
    oxp_status status =
        tensor_from_proto(&t, NULL, message, &(proto_source){d->model->file, find_data_file, d});
    if (status) {
        d->lacked_data = true;
        oxp_error_free(status);
        return;
    }
    fields[TENSOR_RAW_DATA] = extend_by_bytes((digest){0}, (str){t->data, tensor_bytes(t)});
    fields[TENSOR_EXTERNAL_DATA] = (digest){0};
    fields[TENSOR_DATA_LOCATION] = d->exact ? extend((digest){0}, 0, 0) : (digest){0};
    tensor_unref(t);
}

static digest digest_within(digester *d, message_kind kind, str message, uint32_t skipped,
                            int depth);

static digest digest_field(digester *d, digest before, const field_rule *rule, const wire_field *f,
                           int depth)
{
    if (!rule)
        return extend_by_bytes(before, f->source);
    if (rule->holds && depth < DEEPEST) {
        digest inner = digest_within(d, rule->holds, f->bytes, 0, depth + 1);
        return extend(before, inner.low, inner.high);
    }
    if (rule->type == WIRE_BYTES)
        return extend_by_bytes(before, f->bytes);
    wire_reader r = wire_read(f->bytes);
    for (uint64_t value; wire_next_scalar(&value, &r, rule->type);)
        before = extend(before, value, value);
    return r.problem ? extend_by_bytes(before, f->bytes) : before;
}

static digest digest_within(digester *d, message_kind kind, str message, uint32_t skipped,
                            int depth)
{
    digest fields[FIELD_NUMBERS] = {0}; /* the unknown ones share number 0 */
    wire_reader r = wire_read(message);
    for (wire_field f; wire_next(&f, &r);) {
        const field_rule *rule = rule_of(kind, &f);
        digest *field = &fields[rule ? f.number : 0];
        if (rule && skipped & FIELD_BIT(f.number))
            continue;
        if (rule && !rule->holds && !(rule->flags & IS_REPEATED))
            *field = (digest){0};
        if (d->exact || !field_is_default(rule, &f))
            *field = digest_field(d, *field, rule, &f, depth);
    }
    if (r.problem)
        return extend_by_bytes((digest){0}, message);
    if (kind == MESSAGE_TENSOR && message_int(message, TENSOR_DATA_LOCATION, 0) == 1)
        take_external_data(d, fields, message);
    digest whole = {kind, 0};
    for (uint32_t number = 0; number < FIELD_NUMBERS; number++)
        if (fields[number].low || fields[number].high)
            whole = extend(extend(whole, number, 0), fields[number].low, fields[number].high);
    return whole;
}

digest message_digest(digester *d, message_kind kind, str message, uint32_t skipped)
{
    return digest_within(d, kind, message, skipped, 0);
}

digest field_digest(digester *d, digest before, const field_rule *rule, const wire_field *f)
{
    return digest_field(d, before, rule, f, 0);
}

static void format_numbers(buffer *out, wire_type type, str bytes, size_t end)
{
    wire_reader r = wire_read(bytes);
    const char *separator = "";
    for (uint64_t bits; out->size < end && !out->failed && wire_next_scalar(&bits, &r, type);) {
        if (type == WIRE_VARINT)
            buffer_printf(out, "%s%" PRId64, separator, (int64_t)bits);
        else
            buffer_printf(out, "%s%.9g", separator,
                          type == WIRE_FIXED32 ? wire_float(bits) : wire_double(bits));
        separator = ",";
    }
}

/* Every level adds text, so `end` bounds the depth too. */
static void format_until(buffer *out, const field_rule *rule, const wire_field *f, size_t end)
{
    wire_type type = rule ? rule->type : f->type;
    if (type != WIRE_BYTES) {
        format_numbers(out, type, f->bytes, end);
        return;
    }
    if (!rule || !rule->holds) {
        size_t room = end - MIN(end, out->size);
        buffer_add_printable(out, (str){f->bytes.data, MIN(f->bytes.size, room)});
        return;
    }
    buffer_putc(out, '{');
    const char *separator = "";
    wire_reader r = wire_read(f->bytes);
    for (wire_field inner; out->size < end && !out->failed && wire_next(&inner, &r);) {
        const field_rule *known = rule_of(rule->holds, &inner);
        if (known)
            buffer_printf(out, "%s%s: ", separator, known->name);
        else
            buffer_printf(out, "%sfield %" PRIu32 ": ", separator, inner.number);
        format_until(out, known, &inner, end);
        separator = ", ";
    }
    if (out->size < end)
        buffer_putc(out, '}');
}

void field_format(buffer *out, const field_rule *rule, const wire_field *f)
{
    size_t end = out->size + SHOWN_BYTES;
    format_until(out, rule, f, end);
    if (out->size >= end)
        buffer_puts(out, "...");
}
