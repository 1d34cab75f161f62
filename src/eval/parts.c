#include "eval/parts.h"

#include <string.h>

#define RECORD_WIDTH (sizeof(eval_record) / sizeof(double))

/* `items` holds `count` wide elements. */
static oxp_status pack(oxp_tensors *out, const char *name, dtype type, const void *items,
                       size_t count)
{
    oxp_tensor *t;
    OXP_TRY(tensor_new(&t, NULL, type, FORM_WIDE, 1, (int64_t[]){(int64_t)count}));
    if (count > 0)
        memcpy(t->data, items, tensor_bytes(t));
    oxp_status status = type == DT_STRING ? tensor_own_strings(t) : OXP_OK;
    if (!status)
        status = tensor_set_add(out, str_of(name), t);
    tensor_unref(t);
    return status;
}

oxp_status eval_part_pack(oxp_tensors *out, const eval_part *part)
{
    str makers[] = {part->engines[CANDIDATE], part->engines[REFERENCE], str_of(OXP_VERSION_TEXT)};
    OXP_TRY(pack(out, "records", DT_FLOAT64, part->records, part->count * RECORD_WIDTH));
    OXP_TRY(pack(out, "problems", DT_STRING, part->problems, part->count));
    OXP_TRY(pack(out, "makers", DT_STRING, makers, COUNT_OF(makers)));
    return pack(out, "seconds", DT_FLOAT64, (double[]){part->seconds, part->inference_seconds}, 2);
}

/* NULL unless it has this type, and this count where that is not 0. */
static const oxp_tensor *field(const oxp_tensors *part, const char *name, dtype type, size_t count)
{
    const oxp_tensor *t = tensor_set_find(part, str_of(name));
    return t && t->kind == KIND_TENSOR && t->type == type && (!count || t->count == count) ? t
                                                                                           : NULL;
}

static oxp_status other_samples(void)
{
    return error_new(OXP_E_ARGUMENT, "the parts do not cover this data set; every worker must see "
                                     "the same files");
}

static oxp_status append(eval_part *all, const eval_job *job, const oxp_tensors *part)
{
    const oxp_tensor *problems = field(part, "problems", DT_STRING, 0);
    const oxp_tensor *records =
        problems ? field(part, "records", DT_FLOAT64, problems->count * RECORD_WIDTH) : NULL;
    const oxp_tensor *makers = field(part, "makers", DT_STRING, SIDES + 1);
    const oxp_tensor *seconds = field(part, "seconds", DT_FLOAT64, 2);
    if (!records || !makers || !seconds || !str_is(makers->s[SIDES], OXP_VERSION_TEXT))
        return error_new(OXP_E_ARGUMENT, "a part was not made by this release of onnxprobe");
    for (int side = 0; side < SIDES; side++) {
        if (all->count > 0 && !str_equal(all->engines[side], makers->s[side]))
            return error_new(OXP_E_ARGUMENT, "one part ran on %.*s and another on %.*s",
                             STR_ARG(all->engines[side]), STR_ARG(makers->s[side]));
        all->engines[side] = makers->s[side];
    }
    if (problems->count > job->data.samples.count - all->count)
        return other_samples();
    for (size_t i = 0; i < problems->count; i++, all->count++) {
        eval_record *record = &all->records[all->count];
        tensor_read(record, records, i * RECORD_WIDTH, RECORD_WIDTH);
        all->problems[all->count] = problems->s[i];
        bool names_an_output = record->worst_output >= 0 &&
                               record->worst_output < (double)job->sides[CANDIDATE].outputs.count;
        if (record->fingerprint != sample_fingerprint(&job->data.samples.items[all->count]) ||
            !names_an_output)
            return other_samples();
    }
    all->seconds += tensor_double_at(seconds, 0);
    all->inference_seconds += tensor_double_at(seconds, 1);
    return OXP_OK;
}

oxp_status eval_parts_join(eval_part *out, eval_job *job, const oxp_tensors *const *parts,
                           size_t count)
{
    *out = (eval_part){0};
    OXP_TRY(ARENA_NEW(&out->records, &job->memory, job->data.samples.count));
    OXP_TRY(ARENA_NEW(&out->problems, &job->memory, job->data.samples.count));
    for (size_t i = 0; i < count; i++)
        OXP_TRY(append(out, job, parts[i]));
    return out->count == job->data.samples.count ? OXP_OK : other_samples();
}
