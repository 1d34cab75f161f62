/* Applying a variation to the inputs that were given or drawn. */
#include "inputs/role.h"
#include "inputs/variations.h"

static bool has_fixed_shape(const input_job *job, const input_slot *slot)
{
    for (size_t i = 0; i < job->options->shapes.count; i++) {
        str name = job->options->shapes.items[i].name;
        if (!name.size || str_equal(name, slot->value->name))
            return true;
    }
    return false;
}

void input_release_sizes(input_job *job)
{
    const input_variation *v = job->options->variation;
    for (size_t i = 0; i < job->count; i++)
        job->slots[i].example = job->slots[i].given;
    for (size_t i = 0; v && (v->batch || v->length || v->other_sizes) && i < job->count; i++) {
        input_slot *slot = &job->slots[i];
        if (!slot->given || slot->given->kind != KIND_TENSOR || slot->value->initializer ||
            slot->type->rank != slot->rank || has_fixed_shape(job, slot))
            continue;
        for (int axis = 0; axis < slot->rank; axis++) {
            slot->dims[axis] = slot->type->dims[axis].size;
            slot->given = slot->dims[axis] < 0 ? NULL : slot->given;
        }
    }
}

/* A name does not settle whether true means "attend" or "leave out". In real masks some row leaves
 * nothing out, and seldom everything. */
static bool means_the_opposite(const oxp_tensor *mask, double kept)
{
    if (!mask || mask->kind != KIND_TENSOR || !dtype_is_integer(mask->type) || !mask->rank)
        return false;
    size_t width = (size_t)mask->dims[mask->rank - 1];
    bool full = false, empty = false;
    for (size_t first = 0; first < mask->count; first += width) {
        size_t count = 0;
        for (size_t i = first; i < first + width; i++)
            count += tensor_double_at(mask, i) == kept;
        full |= count == width;
        empty |= count == 0;
    }
    return empty && !full;
}

oxp_status input_domain_of(input_domain *out, const input_job *job, const input_slot *slot)
{
    *out = (input_domain){DOMAIN_FIXED};
    dtype type = slot->type->dtype;
    if (slot->value->type.kind != KIND_TENSOR || !(dtype_is_float(type) || dtype_is_integer(type)))
        return OXP_OK;
    input_role role = {USE_INTERVAL};
    if (slot->range)
        role = (input_role){USE_INTERVAL, slot->range->low, slot->range->high};
    else
        OXP_TRY(input_role_of(&role, job, slot));
    if (role.kind == USE_MASK && means_the_opposite(slot->example, role.kept))
        *out = (input_domain){DOMAIN_MASK, role.kept, role.dropped};
    else if (role.kind == USE_MASK)
        *out = (input_domain){DOMAIN_MASK, role.dropped, role.kept};
    else if (role.kind == USE_INDEX || role.kind == USE_INTERVAL)
        *out = (input_domain){role.kind == USE_INDEX ? DOMAIN_INDEX : DOMAIN_INTERVAL, role.low,
                              role.high};
    else if (role.kind == USE_DATA && !role.vocabulary)
        out->kind = DOMAIN_FREE;
    return OXP_OK;
}

static bool is_padding(padding_style style, const oxp_tensor *mask, size_t at)
{
    size_t width = (size_t)mask->dims[mask->rank - 1], column = at % width;
    size_t rows = mask->rank > 1 ? (size_t)mask->dims[0] : 1, row = at / (mask->count / rows);
    /* Rows differ, as in a real batch, and each keeps most of its positions. */
    size_t padded = width < 2 ? 0 : MAX(width / (4 + row), 1);
    return style == PADDING_LEFT    ? column < padded
           : style == PADDING_RIGHT ? column >= width - padded
                                    : style == PADDING_WHOLE && row == rows - 1;
}

static double varied(const input_variation *v, const oxp_value *input, input_domain domain,
                     const oxp_tensor *t, size_t at)
{
    double value = tensor_double_at(t, at);
    if (input == v->input)
        return v->setting;
    if (domain.kind == DOMAIN_MASK)
        return is_padding(v->padding, t, at) ? domain.low : domain.high;
    /* The first row: of the batch where there are several, and else of the last axis. */
    size_t row = t->rank > 1 && t->dims[0] > 1 ? t->count / (size_t)t->dims[0]
                 : t->rank > 1 && t->rank < 4  ? (size_t)t->dims[t->rank - 1]
                                               : t->count;
    if (v->kind == VARY_ZEROS)
        return at < row ? 0 : value;
    return value * v->amplitude;
}

oxp_status input_vary(oxp_tensor **tensor, const input_job *job, const input_slot *slot,
                      input_domain domain)
{
    const input_variation *v = job->options->variation;
    const oxp_tensor *t = *tensor;
    /* Of a past, only the start can be padding, and GroupQueryAttention takes its length from the
     * mask. A mask of two positions is no padding. */
    bool may_pad = !job->past_length || (v->padding == PADDING_LEFT && job->decoder.takes_past &&
                                         !job->decoder.grouped_attention && t->rank == 2 &&
                                         job->past_length >= MAX(t->dims[1] / 4, 1));
    bool masks = v->padding && domain.kind == DOMAIN_MASK && t->rank > 0 && may_pad &&
                 (t->rank < 3 || t->dims[t->rank - 2] == 1);
    bool scales = (v->amplitude || v->kind == VARY_ZEROS) && domain.kind == DOMAIN_FREE &&
                  dtype_is_float(t->type) && t->count > 1;
    if (!masks && !scales && slot->value != v->input)
        return OXP_OK;
    oxp_tensor *numbers;
    OXP_TRY(tensor_new(&numbers, NULL, DT_FLOAT64, FORM_WIDE, t->rank, t->dims));
    for (size_t i = 0; i < t->count; i++)
        numbers->f[i] = varied(v, slot->value, domain, t, i);
    oxp_tensor *typed;
    oxp_status status = tensor_convert(&typed, numbers, t->type);
    tensor_unref(numbers);
    OXP_TRY(status);
    tensor_unref(*tensor);
    *tensor = typed;
    return OXP_OK;
}
