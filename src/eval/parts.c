#include "eval/parts.h"

#include "eval/exhibit.h"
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

static oxp_status pack_details(oxp_tensors *out, const eval_part *part, buffer *words)
{
    for (size_t i = 0; i < part->count; i++)
        if (part->details[i])
            buffer_add(words, part->details[i],
                       (size_t)part->records[i].detail_count * sizeof(int64_t));
    OXP_TRY(buffer_status(words));
    OXP_TRY(pack(out, "details", DT_INT64, words->data, words->size / sizeof(int64_t)));
    buffer_clear(words);
    for (size_t i = 0; i < part->exhibit_count; i++)
        buffer_add(words, part->exhibits[i], sizeof(exhibit));
    OXP_TRY(buffer_status(words));
    OXP_TRY(pack(out, "exhibits", DT_INT64, words->data, words->size / sizeof(int64_t)));
    buffer_clear(words);
    slices_pack(words, &part->slices);
    OXP_TRY(buffer_status(words));
    return pack(out, "slices", DT_FLOAT64, words->data, words->size / sizeof(double));
}

oxp_status eval_part_pack(oxp_tensors *out, const eval_part *part)
{
    buffer words = {0};
    oxp_status status = pack_details(out, part, &words);
    buffer_free(&words);
    OXP_TRY(status);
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

static oxp_status other_release(void)
{
    return error_new(OXP_E_ARGUMENT, "a part was not made by this release of onnxprobe");
}

/* For the part whose records begin at `first`, and are the last so far. */
static oxp_status append_details(eval_part *all, eval_job *job, const oxp_tensors *part,
                                 size_t first)
{
    const oxp_tensor *details = field(part, "details", DT_INT64, 0);
    const oxp_tensor *exhibits = field(part, "exhibits", DT_INT64, 0);
    const oxp_tensor *slices = field(part, "slices", DT_FLOAT64, 0);
    if (!details || !exhibits || !slices)
        return other_release();
    int64_t *words;
    OXP_TRY(ARENA_NEW(&words, &job->memory, details->count));
    tensor_read(words, details, 0, details->count);
    for (size_t i = first, used = 0; i < all->count; i++) {
        double count = all->records[i].detail_count;
        if (!(count >= 0 && count <= (double)(details->count - used)))
            return other_release();
        all->details[i] = words + used;
        used += (size_t)count;
    }
    size_t size = sizeof(exhibit) / sizeof(int64_t);
    for (size_t at = 0; at + size <= exhibits->count; at += size) {
        exhibit *kept;
        OXP_TRY(exhibit_spare(&kept, all, &job->memory));
        tensor_read(kept, exhibits, at, size);
        if (!exhibit_is_sound(kept, all->count - first))
            return other_release();
        kept->index += (int64_t)first;
        exhibit_rank_spare(all);
    }
    return slices_merge(&all->slices, &job->memory, slices, job->sides[CANDIDATE].outputs.count);
}

static oxp_status append(eval_part *all, eval_job *job, const oxp_tensors *part)
{
    const oxp_tensor *problems = field(part, "problems", DT_STRING, 0);
    const oxp_tensor *records =
        problems ? field(part, "records", DT_FLOAT64, problems->count * RECORD_WIDTH) : NULL;
    const oxp_tensor *makers = field(part, "makers", DT_STRING, SIDES + 1);
    const oxp_tensor *seconds = field(part, "seconds", DT_FLOAT64, 2);
    if (!records || !makers || !seconds || !str_is(makers->s[SIDES], OXP_VERSION_TEXT))
        return other_release();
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
        double outputs[] = {record->worst_output, record->rest.output,
                            record->beside_classes.output};
        bool names_an_output = true;
        for (size_t k = 0; k < COUNT_OF(outputs); k++)
            names_an_output &=
                outputs[k] >= 0 && outputs[k] < (double)job->sides[CANDIDATE].outputs.count;
        if (record->fingerprint != sample_fingerprint(&job->data.samples.items[all->count]) ||
            !names_an_output)
            return other_samples();
    }
    all->seconds += tensor_double_at(seconds, 0);
    all->inference_seconds += tensor_double_at(seconds, 1);
    return append_details(all, job, part, all->count - problems->count);
}

oxp_status eval_parts_join(eval_part *out, eval_job *job, const oxp_tensors *const *parts,
                           size_t count)
{
    *out = (eval_part){0};
    OXP_TRY(ARENA_NEW(&out->records, &job->memory, job->data.samples.count));
    OXP_TRY(ARENA_NEW(&out->problems, &job->memory, job->data.samples.count));
    OXP_TRY(ARENA_NEW(&out->details, &job->memory, job->data.samples.count));
    for (size_t i = 0; i < count; i++)
        OXP_TRY(append(out, job, parts[i]));
    return out->count == job->data.samples.count ? OXP_OK : other_samples();
}
