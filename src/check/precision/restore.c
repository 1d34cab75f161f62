#include "check/precision/restore.h"

#include "check/precision/corrected_biases.h"
#include "check/precision/rounding.h"
#include <math.h>
#include <string.h>

enum {
    /* So many elements are each the nearest step to one original only. Smaller weights keep their
     * own values, since only their readers can tell which original is meant. */
    UNMISTAKABLE = 64,
    FEWEST_FOR_LIKENESS = 16,
};
/* Unrelated weights of 16 elements have a cosine this high once in 100,000 times, and weights that
 * were trained on from a checkpoint stay above it. */
#define SAME_ORIGIN 0.85

/* The originals that have one number of elements. */
typedef struct size_group {
    original_list originals;
    size_t next; /* weights mostly come in the same order */
} size_group;

typedef struct restorer {
    unrounded_model *u;
    original_set set;
    original_list usable;
    str_map groups;
} restorer;

static size_group *group_of(const restorer *r, size_t count)
{
    return map_get(&r->groups, (str){(const char *)&count, sizeof count});
}

static oxp_status sort_originals(restorer *r, bool exact_only)
{
    for (size_t i = 0; i < r->set.all.count; i++) {
        original_weight *o = r->set.all.items[i];
        if (o->rounded && exact_only)
            continue;
        size_group *group = group_of(r, o->tensor->count);
        if (!group) {
            OXP_TRY(ARENA_NEW(&group, &r->set.memory, 1));
            OXP_TRY(map_put(&r->set.memory, &r->groups,
                            (str){(const char *)&o->tensor->count, sizeof o->tensor->count},
                            group));
        }
        OXP_TRY(VEC_PUSH(&r->set.memory, &group->originals, o));
        OXP_TRY(VEC_PUSH(&r->set.memory, &r->usable, o));
    }
    return OXP_OK;
}

static bool can_turn(const oxp_tensor *t, size_t columns)
{
    return t->rank >= 2 && columns > 1 && columns < t->count &&
           (size_t)t->dims[t->rank - 2] == columns;
}

static size_t last_size(const oxp_tensor *t)
{
    return t->rank ? (size_t)t->dims[t->rank - 1] : 1;
}

static oxp_status put_in_place(rounded_weight *w, const oxp_tensor *elements)
{
    oxp_tensor *shaped;
    OXP_TRY(tensor_reshaped(&shaped, elements, w->values->rank, w->values->dims));
    tensor_unref(*w->place);
    *w->place = shaped;
    w->state = WEIGHT_RESTORED;
    if (w->values->count >= UNMISTAKABLE) {
        tensor_unref(w->values);
        w->values = NULL;
    }
    return OXP_OK;
}

static bool shares_name(const rounded_weight *w, const original_weight *o)
{
    return o->name.size && o->name.size <= w->name.size &&
           !memcmp(w->name.data, o->name.data, o->name.size) &&
           (o->name.size == w->name.size || w->name.data[o->name.size] == '_');
}

static oxp_status remark_on_turning(restorer *r, rounded_weight *w, const original_weight *o)
{
    if (last_size(o->tensor) != last_size(w->values))
        return OXP_OK;
    w->remark =
        arena_printf(&r->u->model->memory, "\"%.*s\" is the reference's \"%.*s\" transposed",
                     STR_ARG(w->name), STR_ARG(o->name));
    return w->remark ? OXP_OK : error_memory();
}

static oxp_status restore_whole(restorer *r, rounded_weight *w)
{
    size_t count = w->values->count;
    size_group *group = group_of(r, count);
    rounding_test best = {FIT_NONE};
    weight_part chosen = {0};
    oxp_status status = OXP_OK;
    for (size_t k = 0; !status && group && k < 2 * group->originals.count; k++) {
        size_t at = (group->next + k / 2) % group->originals.count;
        weight_part part = {w, count, 0, count, group->originals.items[at], k % 2};
        rounding_test test = {FIT_NONE};
        if (!part.turned || can_turn(part.original->tensor, last_size(w->values)))
            status = rounding_test_run(&test, &part);
        bool named = shares_name(w, part.original),
             was_named = best.fit && shares_name(w, chosen.original);
        bool better = test.fit != best.fit               ? test.fit > best.fit
                      : count == 1 && named != was_named ? named
                                                         : test.distance < best.distance;
        tensor_unref(better ? best.read : test.read);
        best = better ? test : best;
        chosen = better ? part : chosen;
        if (best.fit == FIT_NEAREST && count >= UNMISTAKABLE) {
            group->next = at;
            break;
        }
    }
    if (!status && best.fit && chosen.turned)
        status = remark_on_turning(r, w, chosen.original);
    if (!status && best.fit && chosen.original->rounded)
        chosen.original->rounded->is_original = true;
    w->blindness = best.blindness;
    if (!status && best.fit)
        status = put_in_place(w, best.read);
    tensor_unref(best.read);
    return status;
}

/* The first original that fits the weight's columns from `part->first`, which it then says. */
static oxp_status find_piece(rounding_test *out, const restorer *r, weight_part *part)
{
    size_t rows = part->weight->values->count / part->width;
    *out = (rounding_test){FIT_NONE};
    for (size_t k = 0; k < 2 * r->usable.count && !out->fit; k++) {
        part->original = r->usable.items[k / 2];
        part->turned = k % 2;
        size_t count = part->original->tensor->count;
        part->columns = count / rows;
        if (count % rows == 0 && count >= FEWEST_FOR_LIKENESS && part->columns < part->width &&
            part->first + part->columns <= part->width &&
            (!part->turned || can_turn(part->original->tensor, part->columns)))
            OXP_TRY(rounding_test_run(out, part));
    }
    return OXP_OK;
}

/* Queries, keys and values are often joined into one weight, side by side or one after another. */
static oxp_status restore_joined(restorer *r, rounded_weight *w, size_t width)
{
    oxp_tensor *whole = NULL;
    weight_part part = {w, width};
    oxp_status status = OXP_OK;
    for (rounding_test test; !status && part.first < width; part.first += part.columns) {
        status = find_piece(&test, r, &part);
        if (!test.fit)
            break;
        if (!status && !whole)
            status =
                tensor_new(&whole, NULL, DT_FLOAT32, FORM_STORED, w->values->rank, w->values->dims);
        for (size_t i = 0; !status && i < test.read->count; i++)
            ((float *)whole->data)[i / part.columns * width + part.first + i % part.columns] =
                (float)tensor_double_at(test.read, i);
        tensor_unref(test.read);
    }
    if (!status && whole && part.first == width)
        status = put_in_place(w, whole);
    tensor_unref(whole);
    return status;
}

static oxp_status explain(restorer *r, rounded_weight *w)
{
    size_t count = w->values->count;
    const size_group *group = group_of(r, count);
    weight_part best = {0};
    double likest = SAME_ORIGIN;
    for (size_t k = 0; group && k < 2 * group->originals.count; k++) {
        weight_part part = {w, count, 0, count, group->originals.items[k / 2], k % 2};
        if ((part.turned && !can_turn(part.original->tensor, last_size(w->values))) ||
            (count < FEWEST_FOR_LIKENESS && !shares_name(w, part.original)))
            continue;
        double likeness = rounding_likeness(&part);
        best = likeness > likest ? part : best;
        likest = fmax(likest, likeness);
    }
    return best.original ? rounding_explain(w, &r->u->model->memory, &best) : OXP_OK;
}

static oxp_status restore(restorer *r, rounded_weight *w)
{
    OXP_TRY(restore_whole(r, w));
    if (w->state == WEIGHT_RESTORED)
        return OXP_OK;
    OXP_TRY(explain(r, w));
    size_t count = w->values->count, width = last_size(w->values);
    if (w->state == WEIGHT_ORPHAN && count >= 2 * (size_t)FEWEST_FOR_LIKENESS)
        OXP_TRY(restore_joined(r, w, width));
    return w->state == WEIGHT_ORPHAN && width < count ? restore_joined(r, w, count) : OXP_OK;
}

oxp_status weights_restore(unrounded_model *u, const referee *other, const unrounded_model *theirs,
                           bool exact_only, const monitor *watcher)
{
    restorer r = {u};
    oxp_status status = originals_collect(&r.set, other, theirs ? &theirs->weight_of : NULL);
    if (!status)
        status = sort_originals(&r, exact_only);
    for (size_t i = 0; !status && i < u->weights.count; i++) {
        status = monitor_tick(watcher, "finding the weights' originals", i, u->weights.count);
        if (!status && u->weights.items[i]->values->count)
            status = restore(&r, u->weights.items[i]);
    }
    if (!status && !theirs)
        status = biases_take_back_correction(u, &r.usable);
    originals_free(&r.set);
    return status;
}

oxp_status weights_widen(unrounded_model *u)
{
    for (size_t i = 0; i < u->weights.count; i++) {
        rounded_weight *w = u->weights.items[i];
        oxp_tensor *wide;
        if ((*w->place)->type == DT_FLOAT32)
            continue;
        OXP_TRY(coding_decode(&wide, &w->coding, w->values));
        tensor_unref(*w->place);
        *w->place = wide;
    }
    return OXP_OK;
}

oxp_status weight_adopt(bool *adopted, rounded_weight *weight, const oxp_tensor *candidate,
                        rounded_weight *its_rounding)
{
    rounding_test test = {FIT_NONE};
    if (weight->values && weight->values->count && weight->values->count == candidate->count)
        OXP_TRY(rounding_test_run(
            &test,
            &(weight_part){weight, candidate->count, 0, candidate->count,
                           &(original_weight){.tensor = candidate, .rounded = its_rounding}}));
    *adopted = test.fit != FIT_NONE;
    if (*adopted && its_rounding)
        its_rounding->is_original = true;
    oxp_status status = *adopted ? put_in_place(weight, test.read) : OXP_OK;
    tensor_unref(test.read);
    return status;
}

bool weights_were_tuned(const unrounded_model *u)
{
    size_t large = 0, tuned = 0;
    for (size_t i = 0; i < u->weights.count; i++) {
        const rounded_weight *w = u->weights.items[i];
        bool counts = (*w->place)->count >= UNMISTAKABLE && (*w->place)->rank >= 2 &&
                      w->state != WEIGHT_ORPHAN;
        large += counts;
        tuned += counts && w->state == WEIGHT_TUNED;
    }
    return 2 * tuned > large;
}
