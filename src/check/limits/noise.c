#include "check/limits/noise.h"

#include "base/random.h"
#include "base/vectorised.h"
#include "check/limits/similarity.h"
#include "check/limits/storage.h"
#include <float.h>
#include <string.h>

enum {
    PIECE = 512,
    GRAIN = 32 * PIECE,
    SMALL_TENSOR = 16,
};

/* Noise of strength 1 is this share of a node's units: 8 of 64, about what right kernels measure.
 */
#define TYPICAL_SHARE 0.125
/* A whole number is taken to be exact while its type has four bits to spare below the point; past
 * that, more than one fraction in 16 would be whole by chance. */
#define SPARE_FRACTIONS 16
/* bfloat16 holds every whole number up to this. */
#define LARGEST_EXACT_EXPONENT 256
/* Of a step: draws have an rms of 0.76, and rounding to a grid has one of 0.29. */
#define STEP_SHARE 0.38
/* A calibrated range is about twice as wide as one input needs. */
#define CALIBRATED_RANGE 2.0

typedef struct noise_job {
    const oxp_tensor *from;
    oxp_tensor *to;
    const double *scale; /* or NULL: the value's own magnitude */
    double of_scale, of_value, least;
    double bias;          /* a relative error that all elements share */
    double largest_whole; /* whole numbers up to this are taken to be exact */
    bool zero_is_exact;
    bool by_value; /* equal numbers get equal errors */
    bool nibbles;
    bool opposite; /* for integers */
    uint64_t seed;
} noise_job;

/* A byte for each element, from its place or from its value. */
VECTORISED static void draw_bytes(uint8_t *restrict out, const noise_job *job,
                                  const double *restrict values, size_t first, size_t count)
{
    uint64_t seed = job->seed;
    for (size_t i = 0; job->by_value && i < count; i++) {
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        out[i] = (uint8_t)rng_mix(seed + bits);
    }
    for (size_t i = 0; !job->by_value && i < count; i += sizeof seed) {
        uint64_t bits = rng_mix(seed + first + i);
        memcpy(out + i, &bits, sizeof bits);
    }
}

VECTORISED static void add_errors(double *restrict out, const double *restrict values,
                                  const double *restrict scales, const uint8_t *restrict bytes,
                                  noise_job job, size_t count)
{
    /* Never near zero, so that few samples are enough to show an element's spread. */
    for (size_t i = 0; i < count; i++)
        out[i] = ((bytes[i] & 0x7f) + 128) * ((bytes[i] >> 7) * 2 - 1) * 0x1p-8;
    double smallest_whole = job.zero_is_exact ? 0 : 1;
    for (size_t i = 0; i < count; i++) {
        double magnitude = fabs(values[i]), whole = magnitude + 0x1p52 - 0x1p52;
        double size = job.of_scale * fabs(scales[i]) + job.of_value * magnitude + job.least;
        double moved = values[i] + (out[i] * size + job.bias * magnitude);
        moved = size <= DBL_MAX && size >= -DBL_MAX ? moved : values[i];
        whole = whole < smallest_whole ? -1 : whole > job.largest_whole ? -1 : whole;
        out[i] = magnitude == whole ? values[i] : moved;
    }
}

static void shake_floats(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const noise_job *job = context;
    for (size_t first = begin; first < end; first += PIECE) {
        size_t count = MIN(end - first, PIECE);
        double before[PIECE];
        uint8_t bytes[PIECE];
        tensor_read_doubles(before, job->from, first, count);

        draw_bytes(bytes, job, before, first, count);
        add_errors(job->to->f + first, before, job->scale ? job->scale + first : before, bytes,
                   *job, count);
    }
}

/* Each element moves by one step, which is about three times what quantising it did. */
static void shake_integers(void *context, size_t begin, size_t end, size_t worker)
{
    (void)worker;
    const noise_job *job = context;
    int64_t *values = job->to->i, low = dtype_min(job->to->type), high = dtype_max(job->to->type);
    tensor_read(values + begin, job->from, begin, end - begin);
    for (size_t i = begin; i < end; i++) {
        uint64_t bits = rng_mix(job->seed + i);
        if (job->nibbles)
            values[i] ^= 0x11;
        else
            values[i] +=
                values[i] == low || (values[i] != high && (bits & 1) != job->opposite) ? 1 : -1;
    }
}

static oxp_status shake(oxp_tensor **out, const noise_source *source, const oxp_value *value,
                        noise_job *job)
{
    const oxp_tensor *from = job->from;
    OXP_TRY(tensor_new(out, sim_cache(source->sim), from->type, FORM_WIDE, from->rank, from->dims));
    job->to = *out;
    job->seed = rng_mix(rng_mix(source->seed) + value->id);
    job->bias *= job->seed & 1 ? 1 : -1;
    job->nibbles = roles_have(source->roles, value, ROLE_NIBBLES);
    pool_for(sim_pool(source->sim), from->count, GRAIN,
             dtype_is_float(from->type) ? shake_floats : shake_integers, job);
    return OXP_OK;
}

static bool may_vary(const noise_source *source, const oxp_value *value, const oxp_tensor *tensor)
{
    return value && tensor && tensor->kind == KIND_TENSOR && tensor->count &&
           !roles_have(source->roles, value, ROLE_SIZING) &&
           !(source->large_only && tensor->count <= SMALL_TENSOR);
}

static bool is_quantised_softmax(const oxp_value *value)
{
    const oxp_value *input =
        node_is(value->producer, "QuantizeLinear") ? node_input(value->producer, 0) : NULL;
    return input && node_is(input->producer, "Softmax");
}

static bool is_quantised(const noise_source *source, const oxp_value *value, const oxp_tensor *t)
{
    return (source->model.converted ||
            (source->model.table_softmax && is_quantised_softmax(value))) &&
           dtype_is_integer(t->type) && dtype_bits(t->type) <= 32 &&
           roles_have(source->roles, value, ROLE_QUANTISED);
}

/* The error of storing a value of `type`, where that is coarser than computing it. */
static void charge_storing(noise_job *job, const noise_source *source, dtype type)
{
    if (dtype_roundoff(source->model.coarsest) > dtype_roundoff(type))
        type = source->model.coarsest;
    if (!dtype_is_coarse(type))
        return;
    job->of_value = source->strength * dtype_roundoff(type);
    job->least = job->of_value * dtype_smallest_normal(type);
}

/* Masks, counts and positions are whole numbers that every runtime gets exactly. An error on the 0
 * of `1 - mask`, times -1e9, would leave nothing to judge. */
static void spare_whole_numbers(noise_job *job, dtype type)
{
    job->largest_whole = 1 / (SPARE_FRACTIONS * dtype_roundoff(type));
    job->zero_is_exact = true;
}

/* Biases are kept in 32 bits, and a normalisation's parameters are folded first. */
static bool is_quantised_constant(const oxp_value *value)
{
    for (size_t i = 0; i < value->uses.count; i++) {
        const value_use *use = &value->uses.items[i];
        if (use->slot < product_factors(use->node) || node_among(use->node, "Add Sub Mul Gather"))
            return true;
    }
    return false;
}

/* The type that the candidate may have rounded this input of floats to, or DT_UNKNOWN. */
static dtype rounded_to(const noise_source *source, const oxp_value *value,
                        const oxp_tensor *tensor)
{
    const arithmetic *model = &source->model;
    bool data = roles_have(source->roles, value, ROLE_DATA);
    if (data ? model->int8 && !storage_lattice(tensor).step && !tensor_tells_little(tensor)
             : model->weights == DT_INT8 && is_quantised_constant(value))
        return DT_INT8;
    dtype type = model->converted && dtype_is_coarse(tensor->type) ? tensor->type : DT_UNKNOWN;
    dtype others[] = {model->coarsest, !data ? model->weights
                                       : model->copies && storage_fits(tensor, model->copies)
                                           ? model->copies
                                           : DT_UNKNOWN};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        type = dtype_roundoff(others[i]) > dtype_roundoff(type) ? others[i] : type;
    return type;
}

/* With an exponent that is not quite whole, a negative base gives NaN, and so no spread at all. */
static bool is_exponent(const oxp_value *value)
{
    for (size_t i = 0; i < value->uses.count; i++)
        if (value->uses.items[i].slot == 1 && node_is(value->uses.items[i].node, "Pow"))
            return true;
    return false;
}

static void charge_grid(noise_job *job, const noise_source *source, double range)
{
    job->least += source->strength * STEP_SHARE * range * storage_tightest_step(job->from);
}

bool noise_touches_input(const noise_source *source, const oxp_value *value,
                         const oxp_tensor *tensor)
{
    if (!may_vary(source, value, tensor))
        return false;
    if (!dtype_is_float(tensor->type))
        return source->model.converted && is_quantised(source, value, tensor);
    return rounded_to(source, value, tensor) != DT_UNKNOWN;
}

oxp_status noise_on_input(oxp_tensor **out, const noise_source *source, const oxp_value *value,
                          const oxp_tensor *tensor)
{
    noise_job job = {.from = tensor};
    if (dtype_is_float(tensor->type)) {
        dtype type = rounded_to(source, value, tensor);
        if (type == DT_INT8)
            charge_grid(&job, source,
                        roles_have(source->roles, value, ROLE_DATA) ? CALIBRATED_RANGE : 1);
        else
            charge_storing(&job, source, type);
        /* Among fractions a 1 is no mask, but what rounding has left of a saturated value. */
        job.largest_whole =
            !roles_have(source->roles, value, ROLE_DATA) || tensor_tells_little(tensor);
        if (is_exponent(value))
            job.largest_whole = LARGEST_EXACT_EXPONENT;
        /* A 0 may be all that rounding has left of the other side's tiny value. */
        job.zero_is_exact =
            !source->model.converted || !roles_have(source->roles, value, ROLE_DATA);
    }
    return shake(out, source, value, &job);
}

/* As the limits of element.c allow them, at about twice their typical size. */
static void charge_shortcuts(noise_job *job, const noise_source *source, const oxp_node *node,
                             const node_result *result)
{
    const arithmetic *model = &source->model;
    if (model->sums && result->terms) {
        double roundoff = source->strength * dtype_roundoff(model->sums);
        job->of_scale += roundoff;
        job->of_value += roundoff * sqrt((double)result->terms) / 2;
    }
    /* A polynomial errs alike for like arguments, so averaging does not remove all of it. */
    if (model->functions && node_has_trait(node, TRAIT_TRANSCENDENTAL)) {
        job->of_scale += source->strength * model->functions / 2;
        job->bias = source->strength * model->functions / 4;
    }
    if (model->int8 && roles_computes(source->roles, node) && !tensor_tells_little(job->from))
        charge_grid(job, source, CALIBRATED_RANGE);
}

static bool plan_float_noise(noise_job *job, const noise_source *source, const oxp_node *node,
                             const node_result *result, size_t slot)
{
    dtype type = job->from->type;
    if (result->rounding == ROUNDING_EXACT) {
        bool narrows = source->model.keeps_float32 && node_among(node, "Cast CastLike") &&
                       dtype_is_coarse(type);
        if (!narrows && !(node_is(node, "Constant") &&
                          noise_touches_input(source, node_output(node, slot), job->from)))
            return false;
        dtype kept = narrows ? type : rounded_to(source, node_output(node, slot), job->from);
        if (kept == DT_INT8)
            charge_grid(job, source, 1);
        else
            charge_storing(job, source, kept);
        spare_whole_numbers(job, type);
        if (roles_computes(source->roles, node) && !tensor_tells_little(job->from))
            job->largest_whole = 0;
        return true;
    }
    job->scale = result->scales[slot] ? result->scales[slot]->f : NULL;
    job->of_scale =
        source->strength * source->model.units * TYPICAL_SHARE * accumulation_roundoff(type);
    if (source->model.tf32 && type == DT_FLOAT32 && node_has_trait(node, TRAIT_PRODUCT))
        job->of_scale += source->strength * 0x1p-10 / sqrt((double)MAX(result->terms, 1));
    charge_storing(job, source, type);
    charge_shortcuts(job, source, node, result);
    if (node_among(node, "Add Sub Mul Div Neg Sum Pow Mod Range CumSum ReduceSum"))
        spare_whole_numbers(job, type);
    /* Among fractions in 16 bits, one in a thousand is whole by chance. */
    if (dtype_is_coarse(type) && storage_shows(job->from))
        job->largest_whole = 0;
    /* Every runtime rounds these alike, so a row that a mask of -1e9 has swallowed stays level. */
    job->by_value = node_among(node, "Add Sub Mul Div Sum");
    return true;
}

/* Moving integers does not round them again, and a second step would undo the first. */
static bool passes_steps_on(const noise_source *source, const oxp_node *node)
{
    return source->model.converted &&
           roles_have(source->roles, node_input(node, 0), ROLE_QUANTISED) &&
           node_among(node,
                      "Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Split Gather");
}

oxp_status noise_on_ties(const noise_source *source, const oxp_node *node, node_result *result)
{
    if (!result->leeways.count ||
        !roles_have(source->roles, node_output(node, 0), ROLE_QUANTISED) ||
        !dtype_is_integer(result->outputs[0]->type))
        return OXP_OK;
    const oxp_tensor *from = result->outputs[0];
    oxp_tensor *to;
    OXP_TRY(tensor_new(&to, sim_cache(source->sim), from->type, FORM_WIDE, from->rank, from->dims));
    tensor_read(to->i, from, 0, from->count);
    for (size_t n = 0; n < result->leeways.count; n++) {
        const leeway *tie = &result->leeways.items[n];

        if (tie->output == 0 && tie->count == 1 && tie->high - tie->low == 1)
            to->i[tie->first] = (int64_t)(tie->high + tie->low) - to->i[tie->first];
    }
    tensor_unref(result->outputs[0]);
    result->outputs[0] = to;
    return OXP_OK;
}

oxp_status noise_on_result(const noise_source *source, const oxp_node *node, node_result *result)
{
    for (size_t slot = 0; slot < result->count; slot++) {
        const oxp_value *value = node_output(node, slot);
        /* The inputs' steps are not reversed, so they cancel this one in half of a pair only. */
        noise_job job = {.from = result->outputs[slot], .opposite = source->strength < 0};
        if (!may_vary(source, value, job.from) || passes_steps_on(source, node))
            continue;
        if (dtype_is_float(job.from->type) ? !plan_float_noise(&job, source, node, result, slot)
                                           : !is_quantised(source, value, job.from))
            continue;
        oxp_tensor *shaken;
        OXP_TRY(shake(&shaken, source, value, &job));
        tensor_unref(result->outputs[slot]);
        result->outputs[slot] = shaken;
    }
    return OXP_OK;
}
