#include "check/limits/audited.h"

#include "check/limits/similarity.h"
#include "model/traits.h"
#include <stdlib.h>

audit *audited_start(audited *out, const oxp_node *node, const oxp_tensor *candidate,
                     const arithmetic *model)
{
    out->audit = (audit){candidate, model->units, out->places, SENSITIVITY_PLACES};
    if (!node_among(node, "Conv Gemm MatMul") || !tensor_holds_numbers(candidate) ||
        candidate->count < SENSITIVITY_PLACES || !arithmetic_is_float32(model))
        return NULL;
    for (size_t k = 0; k < SENSITIVITY_PLACES; k++)
        out->places[k] = scattered_place(k, SENSITIVITY_PLACES, candidate->count);
    return &out->audit;
}

enum {
    CLAIMED,
    RIGHT,
    SCALES,
    VECTORS
};

/* The first `count` exact elements, as tensors of their own. */
static oxp_status judge_first(judgement *out, const audit *a, size_t count, expectation expected)
{
    oxp_tensor *vectors[VECTORS] = {0};
    oxp_status status = OXP_OK;
    for (size_t v = 0; !status && v < VECTORS; v++)
        status = tensor_new(&vectors[v], NULL, v == SCALES ? DT_FLOAT64 : DT_FLOAT32, FORM_WIDE, 1,
                            (int64_t[]){(int64_t)count});
    for (size_t i = 0; !status && i < count; i++) {
        vectors[CLAIMED]->f[i] = tensor_double_at(a->claimed, a->exact[i].at);
        vectors[RIGHT]->f[i] = a->exact[i].value;
        vectors[SCALES]->f[i] = a->exact[i].scale;
    }
    node_result origin = {1, &vectors[RIGHT], expected.origin->rounding, &vectors[SCALES],
                          expected.origin->terms};
    expected.value = vectors[RIGHT];
    expected.origin = &origin;
    if (!status)
        status = judge(out, NULL, vectors[CLAIMED], &expected);
    judgement_free(out);
    for (size_t v = 0; v < VECTORS; v++)
        tensor_unref(vectors[v]);
    return status;
}

oxp_status audited_judge(bool *passes, judgement *out, audited *a, const expectation *expected)
{
    judgement places = *out = (judgement){0};
    oxp_status status = judge_first(&places, &a->audit, SENSITIVITY_PLACES, *expected);
    if (!status)
        status = judge_first(out, &a->audit, a->audit.exact_count, *expected);
    out->sensitivity = places.sensitivity;
    *passes = !status && judgement_passes(out) && !out->excused;
    free(a->audit.exact);
    a->audit.exact = NULL;
    return status;
}
