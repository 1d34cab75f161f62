/* The operators of ai.onnx.ml that prepare features: selecting, scaling, encoding, and maps. */
#include "sim/support/pieces.h"
#include "sim/support/rows.h"
#include "sim/support/tables.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t last_axis(const oxp_tensor *x)
{
    return x->rank ? (size_t)x->dims[x->rank - 1] : 1;
}

/* The shape of `x`'s first `kept` axes, and then one more. */
static oxp_status output_ending_in(oxp_tensor **out, op_call *call, dtype type, const oxp_tensor *x,
                                   int kept, size_t size)
{
    int64_t dims[MAX_RANK + 1];
    memcpy(dims, x->dims, (size_t)kept * sizeof *dims);
    dims[kept] = (int64_t)size;
    return op_zeroed_output(out, call, 0, type, kept + 1, dims);
}

static oxp_status row_output(oxp_tensor **out, op_call *call, dtype type, int64_t size)
{
    return op_zeroed_output(out, call, 0, type, 2, (int64_t[]){1, size});
}

static oxp_status array_feature_extractor(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *picks = op_input(call, 1);
    size_t features = last_axis(x);
    for (size_t n = 0; n < picks->count; n++)
        if ((uint64_t)picks->i[n] >= features)
            return op_invalid("index %lld is outside %zu features", (long long)picks->i[n],
                              features);
    oxp_tensor *y;
    /* Converters count on a vector becoming a row. */
    OXP_TRY(x->rank < 2 ? row_output(&y, call, x->type, (int64_t)picks->count)
                        : output_ending_in(&y, call, x->type, x, x->rank - 1, picks->count));
    for (size_t n = 0; picks->count && n < y->count; n++)
        copy_element(y, n, x, n / picks->count * features + (size_t)picks->i[n % picks->count]);
    return OXP_OK;
}

static oxp_status binarizer(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    double threshold = node_float(call->node, "threshold", 0);
    oxp_tensor *y;
    OXP_TRY(op_output_like(&y, call, 0, x));
    for (size_t n = 0; n < x->count; n++) {
        if (dtype_is_float(x->type))
            y->f[n] = x->f[n] > threshold;
        else
            y->i[n] = (double)x->i[n] > threshold;
    }
    return OXP_OK;
}

static oxp_status per_feature(const oxp_tensor **out, op_call *call, const char *name,
                              dtype_class elements)
{
    size_t features = last_axis(op_input(call, 0));
    OXP_TRY(table_of_class(out, call, name, elements));
    if ((*out)->count != 1 && (*out)->count != features)
        return op_invalid("%s has %zu values, but needs 1 or %zu", name, (*out)->count, features);
    return OXP_OK;
}

static oxp_status imputer(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *imputed;
    bool floating = dtype_is_float(x->type);
    OXP_TRY(per_feature(&imputed, call, floating ? "imputed_value_floats" : "imputed_value_int64s",
                        dtype_class_of(x->type)));
    double missing = node_float(call->node, "replaced_value_float", 0);
    int64_t missing_integer = node_int(call->node, "replaced_value_int64", 0);
    oxp_tensor *y;
    OXP_TRY(op_output_like(&y, call, 0, x));
    for (size_t n = 0; n < x->count; n++) {
        bool replaced = floating ? x->f[n] == missing || (isnan(x->f[n]) && isnan(missing))
                                 : x->i[n] == missing_integer;
        copy_element(y, n, replaced ? imputed : x, replaced ? n % imputed->count : n);
    }
    dtype_round_all(y->type, y->data, y->count);
    return OXP_OK;
}

static oxp_status float_copy_of_input(oxp_tensor **out, op_call *call)
{
    const oxp_tensor *x = op_input(call, 0);
    OXP_TRY(op_output(out, call, 0, DT_FLOAT32, x->rank, x->dims));
    tensor_read_doubles((*out)->f, x, 0, x->count);
    return OXP_OK;
}

static oxp_status scaler(op_call *call)
{
    const oxp_tensor *offsets, *factors;
    OXP_TRY(per_feature(&offsets, call, "offset", CLASS_FLOAT));
    OXP_TRY(per_feature(&factors, call, "scale", CLASS_FLOAT));
    oxp_tensor *y;
    double *scale;
    OXP_TRY(float_copy_of_input(&y, call));
    OXP_TRY(op_scale(&scale, call, 0));
    for (size_t n = 0; n < y->count; n++) {
        double offset = offsets->f[n % offsets->count], factor = factors->f[n % factors->count];
        if (scale)
            scale[n] = (fabs(y->f[n]) + fabs(offset)) * fabs(factor);
        y->f[n] = (y->f[n] - offset) * factor;
    }
    return OXP_OK;
}

static oxp_status normalizer(op_call *call)
{
    str norm = node_string(call->node, "norm", "MAX");
    bool by_sum = str_is(norm, "L1"), by_length = str_is(norm, "L2");
    if (!by_sum && !by_length && !str_is(norm, "MAX"))
        return op_invalid("norm must be MAX, L1 or L2");
    oxp_tensor *y;
    OXP_TRY(float_copy_of_input(&y, call));
    size_t features = call->terms = last_axis(y);
    for (size_t first = 0; first < y->count; first += features) {
        double *row = y->f + first, divisor = row[0];
        if (by_sum || by_length)
            divisor = by_sum ? row_sum_abs(row, features) : sqrt(row_sum_squares(row, features, 0));
        else
            for (size_t k = 1; k < features; k++)
                divisor = fmax(divisor, row[k]);
        for (size_t k = 0; divisor != 0 && k < features; k++)
            row[k] /= divisor;
    }
    return OXP_OK;
}

static oxp_status feature_vectorizer(op_call *call)
{
    const oxp_tensor *sizes;
    OXP_TRY(table_of_class(&sizes, call, "inputdimensions", CLASS_INTEGER));
    if (sizes->count != call->input_count)
        return op_invalid("inputdimensions needs an entry for each input");
    int64_t dims[2] = {0, 0};
    for (size_t n = 0; n < sizes->count; n++) {
        const oxp_tensor *x = op_input(call, n);
        if (!x || sizes->i[n] < 0 || !checked_add(&dims[1], dims[1], sizes->i[n]))
            return op_invalid("input %zu is missing, or its size is wrong", n);
        int64_t rows = x->rank < 2 ? 1 : x->dims[0];
        if (n > 0 && rows != dims[0])
            return op_invalid("input %zu has another number of rows than the first", n);
        dims[0] = rows;
    }
    oxp_tensor *y;
    OXP_TRY(op_zeroed_output(&y, call, 0, DT_FLOAT32, 2, dims));
    size_t rows = y->count ? (size_t)dims[0] : 0;
    for (size_t n = 0, column = 0; rows && n < sizes->count; column += (size_t)sizes->i[n++]) {
        const oxp_tensor *x = op_input(call, n);
        size_t features = x->count / rows;
        for (size_t row = 0; row < rows; row++)
            tensor_read_doubles(y->f + row * (size_t)dims[1] + column, x, row * features,
                                MIN(features, (size_t)sizes->i[n]));
    }
    return OXP_OK;
}

static oxp_status one_hot_encoder(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *categories;
    if (dtype_is_float(x->type)) {
        oxp_tensor *whole;
        OXP_TRY(tensor_convert(&whole, x, DT_INT64));
        OXP_TRY(op_keep(call, whole));
        x = whole;
    }
    key_table table;
    OXP_TRY(TABLE_ATTRIBUTE(&categories, call, "cats_strings", "cats_int64s"));
    OXP_TRY(key_table_new(&table, call, categories, x->type));
    oxp_tensor *y;
    OXP_TRY(output_ending_in(&y, call, DT_FLOAT32, x, x->rank, categories->count));
    bool lenient = node_int(call->node, "zeros", 1);
    for (size_t n = 0; n < x->count; n++) {
        size_t found = key_table_find(&table, x, n);
        if (found != NOT_FOUND)
            y->f[n * categories->count + found] = 1;
        else if (!lenient)
            return op_invalid("element %zu is in no category, and zeros is 0", n);
    }
    return OXP_OK;
}

static oxp_status encode(op_call *call, const oxp_tensor *keys, const oxp_tensor *values)
{
    if (keys->count != values->count || keys->count == 0)
        return op_invalid("there are %zu keys and %zu values", keys->count, values->count);
    const oxp_tensor *x = op_input(call, 0), *fallback;
    const char *name = values->type == DT_STRING      ? "default_string"
                       : dtype_is_float(values->type) ? "default_float"
                                                      : "default_int64";
    OXP_TRY(TABLE_ATTRIBUTE(&fallback, call, "default_tensor", name));
    if (fallback->count != 1 || dtype_class_of(fallback->type) != dtype_class_of(values->type))
        return op_invalid("the default must be one value of type %s", dtype_name(values->type));
    key_table table;
    OXP_TRY(key_table_new(&table, call, keys, x->type));
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, values->type, x->rank, x->dims));
    for (size_t n = 0; n < x->count; n++) {
        size_t found = key_table_find(&table, x, n);
        copy_element(y, n, found == NOT_FOUND ? fallback : values, found == NOT_FOUND ? 0 : found);
    }
    if (y->type != DT_STRING)
        dtype_round_all(y->type, y->data, y->count);
    return OXP_OK;
}

static oxp_status encode_either_way(op_call *call, const oxp_tensor *names,
                                    const oxp_tensor *numbers)
{
    return op_input(call, 0)->type == DT_STRING ? encode(call, names, numbers)
                                                : encode(call, numbers, names);
}

static oxp_status category_mapper(op_call *call)
{
    const oxp_tensor *names, *numbers;
    OXP_TRY(table_of_class(&names, call, "cats_strings", CLASS_STRING));
    OXP_TRY(table_of_class(&numbers, call, "cats_int64s", CLASS_INTEGER));
    return encode_either_way(call, names, numbers);
}

static oxp_status label_encoder(op_call *call)
{
    const oxp_tensor *keys, *values;
    if (call->opset < 2) {
        oxp_tensor *positions;
        OXP_TRY(table_of_class(&keys, call, "classes_strings", CLASS_STRING));
        OXP_TRY(op_temporary(&positions, call, DT_INT64, keys->rank, keys->dims));
        for (size_t n = 0; n < positions->count; n++)
            positions->i[n] = (int64_t)n;
        return encode_either_way(call, keys, positions);
    }
    OXP_TRY(
        TABLE_ATTRIBUTE(&keys, call, "keys_tensor", "keys_strings", "keys_int64s", "keys_floats"));
    OXP_TRY(TABLE_ATTRIBUTE(&values, call, "values_tensor", "values_strings", "values_int64s",
                            "values_floats"));
    return encode(call, keys, values);
}

static int compare_keys(const void *a, const void *b, void *context)
{
    const oxp_tensor *keys = context;
    size_t i = *(const size_t *)a, j = *(const size_t *)b;
    if (keys->type == DT_STRING)
        return str_compare(keys->s[i], keys->s[j]);
    return (keys->i[i] > keys->i[j]) - (keys->i[i] < keys->i[j]);
}

/* The positions of the keys, which are strings or integers, from the least to the greatest. */
static oxp_status rising_order(size_t **out, op_call *call, const oxp_tensor *keys)
{
    OXP_TRY(ARENA_NEW(out, call->scratch, keys->count));
    for (size_t n = 0; n < keys->count; n++)
        (*out)[n] = n;
    qsort_r(*out, keys->count, sizeof **out, compare_keys, (void *)keys);
    return OXP_OK;
}

static oxp_status reordered(const oxp_tensor **out, op_call *call, const oxp_tensor *from,
                            size_t first, const size_t *order, size_t count)
{
    oxp_tensor *t;
    OXP_TRY(op_temporary(&t, call, from->type, 1, (int64_t[]){(int64_t)count}));
    for (size_t n = 0; n < count; n++)
        copy_element(t, n, from, first + order[n]);
    *out = t;
    return t->type == DT_STRING ? tensor_own_strings(t) : OXP_OK;
}

/* A map has no order of its own; with sorted keys, equal maps are equal pairs of vectors. */
static oxp_status zip_map(op_call *call)
{
    const oxp_tensor *x = op_input(call, 0), *labels, *pair[2], **maps;
    OXP_TRY(TABLE_ATTRIBUTE(&labels, call, "classlabels_strings", "classlabels_int64s"));
    if (x->rank < 1 || x->rank > 2 || labels->count == 0 || last_axis(x) != labels->count)
        return op_invalid("the input has shape %s, but there are %zu labels", SHAPE_OF(x),
                          labels->count);
    size_t *order, rows = x->count / labels->count;
    OXP_TRY(rising_order(&order, call, labels));
    OXP_TRY(reordered(&pair[0], call, labels, 0, order, labels->count));
    OXP_TRY(ARENA_NEW(&maps, call->scratch, rows));
    for (size_t row = 0; row < rows; row++) {
        oxp_tensor *map;
        OXP_TRY(reordered(&pair[1], call, x, row * labels->count, order, labels->count));
        OXP_TRY(tensor_container(&map, KIND_MAP, labels->type, pair, 2));
        OXP_TRY(op_keep(call, map));
        maps[row] = map;
    }
    return pieces_to_sequence(call, 0, labels->type, maps, rows);
}

static oxp_status map_input(const oxp_tensor **keys, const oxp_tensor **values, op_call *call)
{
    const oxp_tensor *map = op_input(call, 0);
    OXP_TRY(require_kind(map, KIND_MAP, "the input"));
    OXP_TRY(require_kind(map->items[1], KIND_TENSOR, "the map's values"));
    if (map->items[0]->count != map->items[1]->count)
        return op_invalid("the map needs one value for each key");
    OXP_TRY(op_widen(keys, call, map->items[0]));
    return op_widen(values, call, map->items[1]);
}

static oxp_status dict_vectorizer(op_call *call)
{
    const oxp_tensor *keys, *values, *vocabulary;
    OXP_TRY(map_input(&keys, &values, call));
    OXP_TRY(TABLE_ATTRIBUTE(&vocabulary, call, "string_vocabulary", "int64_vocabulary"));
    key_table table;
    OXP_TRY(key_table_new(&table, call, keys, vocabulary->type));
    oxp_tensor *y;
    OXP_TRY(row_output(&y, call, values->type, (int64_t)vocabulary->count));
    for (size_t n = 0; n < vocabulary->count; n++) {
        size_t found = key_table_find(&table, vocabulary, n);
        if (found != NOT_FOUND)
            copy_element(y, n, values, found);
    }
    return OXP_OK;
}

static oxp_status cast_value(op_call *call, oxp_tensor *y, size_t at, const oxp_tensor *values,
                             size_t from)
{
    if (y->type == DT_STRING && values->type == DT_STRING) {
        y->s[at] = values->s[from];
        return OXP_OK;
    }
    if (y->type == DT_INT64 && values->type == DT_STRING && str_to_int(&y->i[at], values->s[from]))
        return OXP_OK;
    double number = tensor_double_at(values, from);
    if (values->type == DT_STRING && !str_to_double(&number, values->s[from]))
        return op_invalid("\"%.*s\" is not a number", STR_ARG(values->s[from]));
    if (y->type == DT_FLOAT32) {
        y->f[at] = number;
    } else if (y->type == DT_INT64) {
        y->i[at] = double_to_int(number);
    } else {
        const char *text = arena_printf(call->scratch, "%f", number);
        if (!text)
            return error_memory();
        y->s[at] = str_of(text);
    }
    return OXP_OK;
}

static oxp_status cast_map(op_call *call)
{
    const oxp_tensor *keys, *values;
    OXP_TRY(map_input(&keys, &values, call));
    if (!dtype_is_integer(keys->type))
        return op_invalid("the map's keys must be integers");
    str target = node_string(call->node, "cast_to", "TO_FLOAT");
    dtype type = str_is(target, "TO_STRING")  ? DT_STRING
                 : str_is(target, "TO_INT64") ? DT_INT64
                                              : DT_FLOAT32;
    if (type == DT_FLOAT32 && !str_is(target, "TO_FLOAT"))
        return op_invalid("cast_to must be TO_FLOAT, TO_STRING or TO_INT64");
    bool sparse = str_is(node_string(call->node, "map_form", "DENSE"), "SPARSE");

    oxp_tensor *y;
    size_t *order;
    OXP_TRY(row_output(&y, call, type,
                       sparse ? node_int(call->node, "max_map", 1) : (int64_t)keys->count));
    OXP_TRY(rising_order(&order, call, keys));
    for (size_t n = 0; n < keys->count; n++) {
        size_t at = sparse ? (size_t)keys->i[order[n]] : n;
        if (at >= y->count)
            return op_invalid("key %lld is outside max_map", (long long)keys->i[order[n]]);
        OXP_TRY(cast_value(call, y, at, values, order[n]));
    }
    return OXP_OK;
}

const op_def ml_features_ops[] = {
    {"ArrayFeatureExtractor", array_feature_extractor, ROUNDING_EXACT, OP_STRINGS,
     .domain = DOMAIN_ML},
    {"Binarizer", binarizer, ROUNDING_EXACT, .domain = DOMAIN_ML},
    {"Imputer", imputer, ROUNDING_EXACT, .domain = DOMAIN_ML},
    {"Scaler", scaler, ROUNDING_SCALED, .domain = DOMAIN_ML},
    {"Normalizer", normalizer, ROUNDING_RESULT, .domain = DOMAIN_ML},
    {"FeatureVectorizer", feature_vectorizer, ROUNDING_RESULT, .domain = DOMAIN_ML},
    {"OneHotEncoder", one_hot_encoder, ROUNDING_EXACT, OP_STRINGS, .domain = DOMAIN_ML},
    {"CategoryMapper", category_mapper, ROUNDING_EXACT, OP_STRINGS, .domain = DOMAIN_ML},
    {"LabelEncoder", label_encoder, ROUNDING_EXACT, OP_STRINGS, .domain = DOMAIN_ML},
    {"ZipMap", zip_map, ROUNDING_EXACT, .domain = DOMAIN_ML},
    {"DictVectorizer", dict_vectorizer, ROUNDING_EXACT, OP_STRINGS | OP_CONTAINERS,
     .domain = DOMAIN_ML},
    {"CastMap", cast_map, ROUNDING_RESULT, OP_STRINGS | OP_CONTAINERS, .domain = DOMAIN_ML},
    {0},
};
