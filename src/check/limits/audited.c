#include "check/limits/audited.h"

#include "check/limits/excuses.h"
#include "check/limits/similarity.h"
#include <stdlib.h>

audit *audited_start(audited *out, const oxp_tensor *candidate, const arithmetic *model)
{
    out->audit = (audit){candidate, model->units, STORED_UNITS, out->places, SENSITIVITY_PLACES};
    if (!tensor_holds_numbers(candidate) || candidate->type != DT_FLOAT32 ||
        candidate->form != FORM_STORED || candidate->count < FEWEST_AUDITED ||
        !arithmetic_is_float32(model))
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
    *out = (judgement){0};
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

oxp_status audited_judge(bool *passes, judgement *out, const audited *a,
                         const expectation *expected)
{
    judgement places;
    *passes = false;
    if (a->audit.gave_up)
        return OXP_OK;
    OXP_TRY(judge_first(&places, &a->audit, SENSITIVITY_PLACES, *expected));
    OXP_TRY(judge_first(out, &a->audit, a->audit.exact_count, *expected));
    out->sensitivity = places.sensitivity;
    *passes = judgement_passes(out) && !out->excused;
    return OXP_OK;
}

void audited_free(audited *a)
{
    free(a->audit.exact);
}
