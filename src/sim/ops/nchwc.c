/* The operators of a graph that ONNX Runtime saved after its layout optimiser.
 *
 * A tensor's shape says [N, C, H, W], but its elements lie as [N, C / width, H, W, width]. The
 * width of a block is that of the CPU's vectors, and the file does not record it. */
#include "sim/kernels/tier.h"
#include "sim/support/fusion.h"
#include "sim/support/netop.h"
#include "sim/support/quantization.h"
#include "sim/support/resample.h"
#include "sim/support/sliding.h"
#include "sim/support/views.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_VARIABLE "ONNXPROBE_NCHWC_BLOCK"
#define WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides"

static oxp_status read_block(int64_t *out)
{
#ifdef __x86_64__
    *out = tier_best(NULL) == TIER_AVX512 ? 16 : 8;
#else
    *out = 16;
#endif
    const char *given = getenv(BLOCK_VARIABLE);
    if (given && *given && (!str_to_int(out, str_of(given)) || (*out != 8 && *out != 16)))
        return error_new(OXP_E_ARGUMENT, BLOCK_VARIABLE " is \"%s\", but must be 8 or 16", given);
    return OXP_OK;
}

static oxp_status other_block(int64_t width)
{
    return op_unsupported("its channels do not come in blocks of %lld, so the file was optimised "
                          "on another kind of CPU; " BLOCK_VARIABLE " gives that one's block",
                          (long long)width);
}

/* Checks the signature, and that input 0 is a batch of images. */
static oxp_status start(const oxp_tensor **x, int64_t *width, op_call *call, signature expected)
{
    OXP_TRY(read_block(width));
    OXP_TRY(check_signature(call, expected));
    *x = op_input(call, 0);
    return CHECK_SHAPE(*x, "the input", -1, -1, -1, -1);
}

static oxp_status require_whole_blocks(int64_t channels, int64_t width)
{
    return channels % width ? other_block(width) : OXP_OK;
}

/* Takes `from` as a tensor of the shape `dims`, and writes its transpose. */
static oxp_status permute(double *to, op_call *call, const double *from, int rank,
                          const int64_t *dims, const int *perm)
{
    walk w;
    OXP_TRY(walk_permuted(&w, rank, dims, perm));
    walk_copy(call->pool, &w, to, from, sizeof *to);
    return OXP_OK;
}

static oxp_status block_values(double *to, op_call *call, const double *from,
                               const oxp_tensor *like, int64_t width)
{
    int64_t dims[] = {like->dims[0], like->dims[1] / width, width, like->dims[2], like->dims[3]};
    return permute(to, call, from, 5, dims, (int[]){0, 1, 3, 4, 2});
}

/* As [N, C, H, W] indeed. It ends with the call. */
static oxp_status unblocked(const oxp_tensor **out, op_call *call, const oxp_tensor *x,
                            int64_t width)
{
    OXP_TRY(require_whole_blocks(x->dims[1], width));
    oxp_tensor *plain;
    OXP_TRY(op_temporary(&plain, call, x->type, 4, x->dims));
    *out = plain;
    int64_t dims[] = {x->dims[0], x->dims[1] / width, x->dims[2], x->dims[3], width};
    return permute(plain->f, call, x->f, 5, dims, (int[]){0, 1, 4, 2, 3});
}

static oxp_status output_blocked(sums *out, op_call *call, const sums *plain, int64_t width)
{
    *out = (sums){0, plain->type};
    OXP_TRY(sums_make(out, call, 4, plain->values->dims));
    OXP_TRY(block_values(out->values->f, call, plain->values->f, out->values, width));
    return out->scale ? block_values(out->scale, call, plain->scale, out->values, width) : OXP_OK;
}

/* Zeros fill the last block. */
static oxp_status reorder_input(op_call *call)
{
    const oxp_tensor *x;
    int64_t width;
    OXP_TRY(start(&x, &width, call, (signature){"F", 1, "channels_last"}));
    OXP_TRY(move_channels(&x, call, true));
    int64_t dims[] = {x->dims[0], (x->dims[1] + width - 1) / width * width, x->dims[2], x->dims[3]};
    oxp_tensor *y;
    double *padded;
    OXP_TRY(op_output(&y, call, 0, x->type, 4, dims));
    OXP_TRY(zeroed_doubles(&padded, call, y->count));
    size_t image = shape_span(x, 1, 4);
    for (size_t n = 0; n * image < x->count; n++)
        memcpy(padded + n * shape_span(y, 1, 4), x->f + n * image, image * sizeof *padded);
    return block_values(y->f, call, padded, y, width);
}

static oxp_status reorder_output(op_call *call)
{
    const oxp_tensor *x;
    int64_t width, channels;
    OXP_TRY(start(&x, &width, call, (signature){"F", 1, "channels channels_last"}));
    OXP_TRY(positive_attribute(&channels, call, "channels", 0));
    if (channels > x->dims[1])
        return op_invalid("channels is %lld, but the input is %s", (long long)channels,
                          SHAPE_OF(x));
    if (x->dims[1] - channels >= width)
        return other_block(width);
    OXP_TRY(unblocked(&x, call, x, width));

    static const int first[] = {0, 1, 2, 3}, last[] = {0, 2, 3, 1};
    const int *perm = node_int(call->node, "channels_last", 0) ? last : first;
    int64_t dims[4], strides[4];
    for (int d = 0; d < 4; d++)
        dims[d] = perm[d] == 1 ? channels : x->dims[perm[d]];
    walk w;
    OXP_TRY(walk_over(&w, 4, dims));
    dense_strides(strides, 4, x->dims);
    for (int d = 0; d < 4; d++)
        w.strides[0][d] = strides[perm[d]];
    return output_walked(call, 0, x, &w, 4, dims);
}

/* The weight lies as [O / width, I / inner, H, W, inner, width], where `inner` is the width if a
 * group's inputs fill a block, and else 1. */
static oxp_status plain_weight(const oxp_tensor **out, op_call *call, int64_t width)
{
    const oxp_tensor *w = op_input(call, 1);
    OXP_TRY(CHECK_SHAPE(w, "the weight", -1, -1, -1, -1));
    int64_t inner = w->dims[1] >= width ? width : 1;
    OXP_TRY(require_whole_blocks(w->dims[0], width));
    OXP_TRY(require_whole_blocks(w->dims[1], inner));
    oxp_tensor *plain;
    OXP_TRY(op_temporary(&plain, call, w->type, 4, w->dims));
    *out = plain;
    int64_t dims[] = {w->dims[0] / width, w->dims[1] / inner, w->dims[2], w->dims[3], inner, width};
    return permute(plain->f, call, w->f, 6, dims, (int[]){0, 5, 1, 4, 2, 3});
}

static oxp_status conv(op_call *call)
{
    const char *attributes = "activation activation_params group " WINDOW_ATTRIBUTES;
    const oxp_tensor *x, *w;
    int64_t width;
    unary f;
    OXP_TRY(start(&x, &width, call, (signature){"FFff", 1, attributes}));
    OXP_TRY(conv_activation(&f, call));
    OXP_TRY(plain_weight(&w, call, width));
    /* An input of fewer channels than a block, such as a picture, is read as it is. */
    if (x->dims[1] >= width)
        OXP_TRY(unblocked(&x, call, x, width));
    sums plain = {SUMS_TEMPORARY, x->type}, y;
    OXP_TRY(op_conv(&plain, call, x, w, op_input(call, 2)));
    OXP_TRY(output_blocked(&y, call, &plain, width));
    OXP_TRY(check_shape(op_input(call, 3), "the sum", 4, y.values->dims));
    OXP_TRY(sums_add(&y, call, op_input(call, 3)));
    sums_activate(&y, call, &f);
    return OXP_OK;
}

static oxp_status pool_means(op_call *call, const char *attributes,
                             oxp_status (*pool)(sums *, op_call *, const oxp_tensor *))
{
    const oxp_tensor *x;
    int64_t width;
    OXP_TRY(start(&x, &width, call, (signature){"F", 1, attributes}));
    OXP_TRY(unblocked(&x, call, x, width));
    sums plain = {SUMS_TEMPORARY, x->type}, y;
    OXP_TRY(pool(&plain, call, x));
    return output_blocked(&y, call, &plain, width);
}

static oxp_status average_pool(op_call *call)
{
    return pool_means(call, "ceil_mode count_include_pad " WINDOW_ATTRIBUTES, op_average_pool);
}

static oxp_status global_average_pool(op_call *call)
{
    return pool_means(call, "", op_global_average_pool);
}

static oxp_status max_pool(op_call *call)
{
    const char *attributes = "ceil_mode storage_order " WINDOW_ATTRIBUTES;
    const oxp_tensor *x;
    int64_t width, dims[MAX_RANK];
    sliding s;
    OXP_TRY(start(&x, &width, call, (signature){"F", 1, attributes}));
    OXP_TRY(require_whole_blocks(x->dims[1], width));
    OXP_TRY(op_sliding(&s, call, x, NULL));
    sliding_output_dims(dims, &s, x->dims[0], x->dims[1]);
    sliding_add_channels(&s, width);
    return op_max_pool(call, &s, dims);
}

static oxp_status global_max_pool(op_call *call)
{
    const oxp_tensor *x;
    int64_t width, dims[MAX_RANK];
    OXP_TRY(start(&x, &width, call, (signature){"F", 1, ""}));
    OXP_TRY(require_whole_blocks(x->dims[1], width));
    OXP_TRY(op_global_dims(dims, x));
    sliding s = sliding_whole(x->count ? shape_span(x, 2, 4) : 0);
    sliding_add_channels(&s, width);
    return op_max_pool(call, &s, dims);
}

static oxp_status read_upsampling(resampling *out, const op_call *call, const oxp_tensor *blocked)
{
    static const char *const modes[] = {"nearest", "linear", NULL};
    static const char *const names[] = {"asymmetric", "align_corners", "half_pixel", NULL};
    static const resample_mapping mappings[] = {MAPPING_ASYMMETRIC, MAPPING_ALIGN_CORNERS,
                                                MAPPING_HALF_PIXEL};
    int linear, mapping;
    OXP_TRY(attribute_choice(&linear, call, "mode", modes));
    OXP_TRY(attribute_choice(&mapping, call, "coordinate_transformation_mode", names));
    const oxp_attr *scales = node_typed_attr(call->node, "scales", ATTR_INTS);
    if (!scales || scales->count != 4 || scales->ints[0] != 1 || scales->ints[1] != 1)
        return op_invalid("scales must be 1, 1 and two factors");

    *out = (resampling){linear ? FILTER_LINEAR : FILTER_NEAREST,
                        linear ? mappings[mapping] : MAPPING_ASYMMETRIC, NEAREST_FLOOR};
    for (int d = 0; d < blocked->rank; d++) {
        int64_t from = blocked->dims[d], factor = d < 4 ? scales->ints[d] : 1, to;
        if (factor < 1 || __builtin_mul_overflow(from, factor, &to))
            return op_invalid("scales holds %lld", (long long)factor);
        out->axes[d] = (resample_axis){from, to, (double)factor, 1, 0, 1};
    }
    return OXP_OK;
}

static oxp_status upsample(op_call *call)
{
    const char *attributes = "coordinate_transformation_mode mode scales";
    const oxp_tensor *x;
    int64_t width;
    OXP_TRY(start(&x, &width, call, (signature){"F", 1, attributes}));
    OXP_TRY(require_whole_blocks(x->dims[1], width));
    oxp_tensor *blocked;
    int64_t dims[] = {x->dims[0], x->dims[1] / width, x->dims[2], x->dims[3], width};
    OXP_TRY(tensor_reshaped(&blocked, x, 5, dims));
    OXP_TRY(op_keep(call, blocked));
    resampling how;
    OXP_TRY(read_upsampling(&how, call, blocked));
    OXP_TRY(resample(call, blocked, &how));
    return op_reshape_output(call, 0, 4,
                             (int64_t[]){x->dims[0], x->dims[1], how.axes[2].to, how.axes[3].to});
}

const op_def nchwc_ops[] = {
    {"AveragePool", average_pool, ROUNDING_SCALED, .domain = DOMAIN_NCHWC},
    {"Conv", conv, ROUNDING_SCALED, .domain = DOMAIN_NCHWC},
    {"GlobalAveragePool", global_average_pool, ROUNDING_SCALED, .domain = DOMAIN_NCHWC},
    {"GlobalMaxPool", global_max_pool, ROUNDING_EXACT, .domain = DOMAIN_NCHWC},
    {"MaxPool", max_pool, ROUNDING_EXACT, .domain = DOMAIN_NCHWC},
    {"ReorderInput", reorder_input, ROUNDING_EXACT, .domain = DOMAIN_NCHWC},
    {"ReorderOutput", reorder_output, ROUNDING_EXACT, .domain = DOMAIN_NCHWC},
    {"Upsample", upsample, ROUNDING_SCALED, .domain = DOMAIN_NCHWC},
    {0},
};
