#include "check/sources/profile.h"

#include "check/limits/storage.h"
#include <math.h>

enum {
    /* Elementwise nodes that one kernel may stand for: HardSwish is four, and Gelu's tanh form
     * eight. */
    MOST_FUSED = 8
};

typedef struct region_record {
    const oxp_node *product; /* its last one, or NULL */
    bool alone;              /* that product reads recorded tensors, so emulation can be exact */
    const habit *habit;      /* that it needed; or NULL */
    bool confirmed;
    habit_evidence *signs; /* for each habit, once they have been emulated */
    double gap;            /* from our tensor, if it failed at first */
    arithmetic model;
} region_record;

arithmetic profile_declared(const checker *c)
{
    return c->options->arithmetic ? *c->options->arithmetic : arithmetic_of_runtime();
}

/* A tensor that is saved as a 16-bit type says so itself. Values that merely fit one count only if
 * most tensors' do. */
static dtype stored_in(const profile *p, const oxp_tensor *t)
{
    if (tensor_holds_numbers(t) && dtype_is_float(t->type) && dtype_bits(t->type) == 16)
        return t->type;
    return p->stored && storage_fits(t, p->stored) ? p->stored : DT_UNKNOWN;
}

/* The 16-bit type of a tensor that the region reads, as the other side saved it. */
static oxp_status stored_inputs(dtype *out, profile *p, envelope *e)
{
    value_list inputs = {0};
    OXP_TRY(window_inputs(&inputs, &e->memory, &e->window));
    for (size_t i = 0; i < inputs.count; i++) {
        const catalog_entry *entry = pointer_get(&p->catalog->ties, inputs.items[i]);
        const oxp_tensor *saved = entry ? entry->tensor : frame_get(e->scope, inputs.items[i]);
        dtype type = inputs.items[i]->producer && !value_constant(inputs.items[i]) &&
                             storage_shows(saved) && (entry || saved->type == DT_FLOAT32)
                         ? stored_in(p, saved)
                         : DT_UNKNOWN;
        *out = dtype_roundoff(type) > dtype_roundoff(*out) ? type : *out;
    }
    return OXP_OK;
}

static bool only_rectified(const oxp_value *value)
{
    for (size_t i = 0; i < value->uses.count; i++)
        if (!node_among(value->uses.items[i].node, "Relu Clip"))
            return false;
    return !value->is_output;
}

static oxp_status record_region(profile *p, const envelope *e, const oxp_value *value)
{
    region_record *record;
    OXP_TRY(ARENA_NEW(&record, &p->memory, 1));
    size_t working = 0;
    for (size_t i = 0; i < e->window.count; i++) {
        const oxp_node *node = e->window.nodes[i];
        working += roles_computes(&p->c->referee.roles, node) && !node_only_views(node);
        record->product = node_multiplies(node) ? node : record->product;
    }
    record->alone = working == 1 && !node_has_body(record->product);
    return pointer_put(&p->memory, &p->region_of, value, record);
}

static oxp_status choose_arithmetic(void *context, envelope *e, const oxp_value *value,
                                    const oxp_tensor *theirs)
{
    profile *p = context;
    arithmetic *model = &e->model;
    dtype stored = stored_in(p, theirs);
    OXP_TRY(stored_inputs(&model->copies, p, e));
    /* A 16-bit engine may give the sums of a layer before it rounds them. */
    stored = !stored && model->copies == p->stored ? p->stored : stored;
    const oxp_tensor *right = envelope_find(e, value)->right;
    /* The type that the file declares for a tensor tells nothing new. */
    if (stored != right->type && dtype_roundoff(stored) > dtype_roundoff(model->coarsest))
        model->coarsest = stored;
    p->stored_matters |= stored && stored == p->stored && dtype_bits(right->type) > 16;
    const double *step = pointer_get(&p->step_of, value);
    model->step = step ? *step : 0;
    model->int8 |= step || (p->on_lattices && (!storage_shows(theirs) || theirs->count < PROBES ||
                                               storage_lattice(theirs).step));
    if (model->int8 && !step)
        model->step = grid_step_of(theirs, right);
    model->rectified = model->int8 && only_rectified(value);
    return record_region(p, e, value);
}

/* Makes `j` the region's verdict, and takes it. */
static void accept(region_verdict *v, judgement *j)
{
    judgement_free(&v->judgement);
    v->judgement = *j;
    v->agrees = true;
}

static bool is_elementwise(const oxp_node *node)
{
    return node_among(node, "Add Sub Mul Div Clip Relu HardSigmoid Sigmoid Tanh Erf Pow Max Min");
}

typedef struct fusion {
    const envelope *region;
    size_t budget;
    pointer_map opened;
    arena memory;
} fusion;

static bool ends_fusion(void *context, const oxp_value *value)
{
    const fusion *f = context;
    return !pointer_get(&f->opened, value) && frame_get(f->region->scope, value);
}

static oxp_status open_inputs(fusion *f, const oxp_node *node)
{
    for (size_t i = 0; is_elementwise(node) && i < node->inputs.count; i++) {
        const oxp_value *input = node->inputs.items[i];
        if (!f->budget || !input || input->graph != f->region->window.graph ||
            !is_elementwise(input->producer) || pointer_get(&f->opened, input))
            continue;
        f->budget--;
        OXP_TRY(pointer_put(&f->memory, &f->opened, input, input));
        OXP_TRY(open_inputs(f, input->producer));
    }
    return OXP_OK;
}

/* A runtime may show the steps of x * Clip(x + 3, 0, 6) / 6, and still compute the result from x
 * with a kernel of its own. Each of those steps has been judged already. */
static oxp_status try_as_fused(region_verdict *v, oxp_value *value)
{
    const envelope *region = &v->envelope;
    fusion f = {region, MOST_FUSED};
    envelope e = {region->referee, region->model, {0}, region->scope};
    judgement j = {0};
    oxp_status status = open_inputs(&f, value->producer);
    if (!status && f.opened.count)
        status = window_behind(&e.window, &e.memory, value->graph, &value, 1, ends_fusion, &f);
    bool wider = e.window.count > region->window.count;
    for (size_t i = 0; i < e.window.count; i++)
        wider &= !node_multiplies(e.window.nodes[i]);
    if (!status && wider)
        status = envelope_add_targets(&e, &value, 1);
    if (!status && wider)
        status = envelope_simulate(&e);
    if (!status && wider)
        status = envelope_judge(&j, &e, value, v->theirs, NULL);
    if (!status && wider && judgement_passes(&j) && !envelope_is_void(&e, value))
        accept(v, &j);
    else
        judgement_free(&j);
    envelope_free(&e);
    arena_free(&f.memory);
    return status;
}

static void note_habit(region_record *record, const habit *h, const envelope *e, bool confirmed)
{
    record->habit = h;
    record->confirmed = confirmed;
    record->model = arithmetic_with(e->model, &h->adds);
}

/* Judges the region by the limits that are measured under the habit. */
static oxp_status try_limits(region_verdict *v, oxp_value *value, const habit *h,
                             region_record *record, habit_evidence sign)
{
    const envelope *plain = &v->envelope;
    envelope e = {plain->referee, arithmetic_with(plain->model, &h->adds), plain->window,
                  plain->scope};
    judgement j = {0};
    oxp_status status = envelope_add_targets(&e, &value, 1);
    if (!status)
        status = envelope_simulate(&e);
    if (!status)
        status = envelope_judge(&j, &e, value, v->theirs, NULL);
    bool confirmed = sign == HABIT_CONFIRMED;
    bool fits = !status && judgement_passes(&j) && !envelope_is_void(&e, value);
    if (fits && !confirmed)
        status = habit_resembles(&fits, h, &e, value, v->theirs, &j);
    if (!status && fits) {
        note_habit(record, h, plain, confirmed);
        accept(v, &j);
    } else {
        judgement_free(&j);
    }
    envelope_free(&e);
    return status;
}

static oxp_status try_emulating(habit_evidence *out, profile *p, region_verdict *v,
                                oxp_value *value, const habit *h)
{
    region_record *record = pointer_get(&p->region_of, value);
    double gap = record->gap;
    judgement j = {0};
    if (h->kind != HABIT_PRODUCTS || !habit_applies(h, &v->envelope, gap))
        return OXP_OK;
    oxp_status status = habit_emulate(out, &j, h, &v->envelope, value, v->theirs);
    if (status || *out != HABIT_EXACT) {
        judgement_free(&j);
        return status;
    }
    note_habit(record, h, &v->envelope, true);
    accept(v, &j);
    p->likely = h;
    return OXP_OK;
}

static oxp_status seek_confirmed(profile *p, region_verdict *v, oxp_value *value,
                                 region_record *record)
{
    habit_evidence ignored;
    OXP_TRY(ARENA_NEW(&record->signs, &p->memory, habit_count));
    record->gap = tensor_gap(v->theirs, envelope_find(&v->envelope, value)->right);
    if (p->likely)
        OXP_TRY(try_emulating(&ignored, p, v, value, p->likely));
    for (size_t i = 0; !v->agrees && i < habit_count; i++)
        OXP_TRY(try_emulating(&record->signs[i], p, v, value, &habits[i]));
    for (size_t i = 0; !v->agrees && i < habit_count; i++) {
        if (record->signs[i] == HABIT_CONFIRMED)
            OXP_TRY(try_limits(v, value, &habits[i], record, HABIT_CONFIRMED));
        p->likely = v->agrees ? &habits[i] : p->likely;
    }
    return OXP_OK;
}

/* A chip that holds its tensors in 8 bits holds its weights so too, in a way that we may not know.
 */
static bool is_implied(const habit *h, const envelope *e)
{
    return e->model.int8 && h->kind == HABIT_PRODUCTS && h->how.rounding == TO_INT8;
}

static oxp_status look_again(void *context, region_verdict *v, oxp_value *value, bool certain)
{
    profile *p = context;
    region_record *record = pointer_get(&p->region_of, value);
    const envelope *e = &v->envelope;
    if (!record || (!certain && !value->producer))
        return OXP_OK;
    if (!certain)
        OXP_TRY(try_as_fused(v, value));
    if (v->agrees || !(p->infers || e->model.int8))
        return OXP_OK;
    if (!record->signs)
        OXP_TRY(seek_confirmed(p, v, value, record));
    for (size_t i = 0; !v->agrees && i < habit_count; i++) {
        const habit *h = &habits[i];
        bool suspected = h == p->likely ||
                         (record->signs[i] == HABIT_SUGGESTED && !record->alone) ||
                         (!h->needs_sign && habit_applies(h, e, record->gap));
        if (certain ? suspected && (p->infers || h->kind == HABIT_SATURATION) : is_implied(h, e))
            OXP_TRY(try_limits(v, value, h, record, HABIT_SUGGESTED));
    }
    return OXP_OK;
}

/* One vote for each tensor whose values say something. */
static void survey_storage(profile *p, double *roundoff)
{
    size_t telling = 0, halves = 0, brains = 0, lattices = 0;
    for (size_t i = 0; i < p->catalog->entries.count; i++) {
        const catalog_entry *entry = p->catalog->entries.items[i];
        const oxp_tensor *t = entry->tensor;
        if (dtype_is_coarse(t->type) && dtype_bits(t->type) == 16)
            *roundoff = fmax(*roundoff, dtype_roundoff(t->type));
        if (entry->paired || !storage_shows(t))
            continue;
        dtype type = p->infers || dtype_bits(t->type) == 16 ? storage_type(t) : DT_UNKNOWN;
        telling++;
        halves += type == DT_FLOAT16;
        brains += type == DT_BFLOAT16;
        /* Looking costs a pass over the tensor, so it stops once the vote is lost. */
        lattices += p->infers && !type && t->count >= PROBES &&
                    2 * (telling - lattices) <= p->catalog->entries.count + 2 &&
                    storage_lattice(t).step;
    }
    p->stored = 2 * brains > telling              ? DT_BFLOAT16
                : 2 * (halves + brains) > telling ? DT_FLOAT16
                                                  : DT_UNKNOWN;
    /* Evenly spaced inputs lie on a lattice too, and so does what elementwise nodes make of them.
     */
    bool multiplies = false;
    const node_list *nodes = &p->c->model->graph->nodes;
    for (size_t i = 0; i < nodes->count; i++)
        multiplies |= node_multiplies(nodes->items[i]);
    p->on_lattices = multiplies && 2 * lattices > telling && !p->c->referee.roles.quantised;
}

void profile_open(profile *out, pairing_policy *policy)
{
    const checker *c = policy->c;
    out->c = policy->c;
    out->catalog = policy->catalog;
    out->base = policy->model;
    out->infers = !c->options->arithmetic;
    double roundoff = arithmetic_roundoff(&out->base);
    survey_storage(out, &roundoff);
    bool eight_bits = out->on_lattices || out->base.int8 || out->base.weights == DT_INT8 ||
                      c->options->scales || c->referee.roles.quantised;
    arithmetic seen = {.coarsest = c->sample.whole.coarse ? DT_FLOAT16 : DT_UNKNOWN,
                       .weights = out->stored,
                       .int8 = eight_bits};
    policy->roundoff = fmax(roundoff, arithmetic_roundoff(&seen));
    policy->choose_arithmetic = choose_arithmetic;
    policy->look_again = look_again;
    policy->profile = out;
}

void profile_free(profile *p)
{
    arena_free(&p->memory);
}

/* Libraries choose their kernels by the operator, and have others for depthwise convolutions. */
static bool comparable(const oxp_node *a, const oxp_node *b)
{
    return a && b && str_equal(a->op_type, b->op_type) &&
           (node_int(a, "group", 1) > 1) == (node_int(b, "group", 1) > 1);
}

static bool same_habit(const habit *a, const habit *b)
{
    return a && b && a->adds.tf32 == b->adds.tf32 && a->adds.weights == b->adds.weights &&
           a->adds.coarsest == b->adds.coarsest && a->kind == b->kind &&
           a->adds.functions == b->adds.functions && a->adds.sums == b->adds.sums;
}

typedef struct judged_region {
    const oxp_value *value;
    const region_record *record;
    bool differs;
} judged_region;

typedef VEC(judged_region) region_list;

typedef struct tally {
    size_t confirmed, plain; /* of all products, and of those like one of them: */
    size_t confirmed_alike, plain_alike;
    size_t wrong; /* regions of any kind that no habit explains */
} tally;

static tally count_products(const region_list *regions, const habit *h, const oxp_node *like)
{
    tally t = {0};
    for (size_t i = 0; i < regions->count; i++) {
        const region_record *r = regions->items[i].record;
        bool alike = comparable(r->product, like);
        t.wrong += regions->items[i].differs || (r->habit && r->alone && !r->confirmed);
        if (regions->items[i].differs)
            continue;
        bool confirmed = r->confirmed && same_habit(r->habit, h), plain = r->product && !r->habit;
        t.confirmed += confirmed;
        t.plain += plain;
        t.confirmed_alike += confirmed && alike;
        t.plain_alike += plain && alike;
    }
    return t;
}

/* The habit that this region shares with the others, if it does. */
static const habit *shared_habit(const profile *p, const region_list *regions,
                                 const region_record *r)
{
    if (r->habit->kind != HABIT_PRODUCTS)
        return NULL;
    /* What could not be emulated may still owe its error to the habit of the others. */
    const habit *h = !r->confirmed && p->likely ? p->likely : r->habit;
    tally t = count_products(regions, h, r->product);
    bool odd_one_out = !r->confirmed && r->alone && t.confirmed_alike > 1;
    if (r->model.int8)
        return odd_one_out ? NULL : r->habit;
    /* Among many wrong regions, a few may fit a habit by chance. */
    if (odd_one_out || t.wrong > t.confirmed + 1 || !t.confirmed || (t.confirmed == 1 && t.plain))
        return NULL;
    return t.confirmed_alike > t.plain_alike || !t.plain_alike ? h : NULL;
}

oxp_status profile_accuse(checker *c, const node_list *nodes, const oxp_value *tensor,
                          const arithmetic *guess, bool confirmed)
{
    finding *f;
    OXP_TRY(finding_new(&f, c->found, &(window){c->model->graph, nodes->items, nodes->count},
                        c->sample.number));
    f->blame = BLAME_PRECISION;
    f->tensor = tensor;
    arithmetic_text spec = arithmetic_spec(guess);
    if (guess->saturates)
        OXP_TRY(
            checker_append(c, f, "the 8-bit range cuts off many of the values: calibrate it anew"));
    else if (confirmed)
        OXP_TRY(checker_append(c, f,
                               "this computes in lower precision than comparable nodes do; if that "
                               "is meant, declare it with --arithmetic %s",
                               spec.text));
    else
        OXP_TRY(checker_append(c, f,
                               "the error%s%.*s%s is more than rounding, and looks like that of "
                               "cheaper arithmetic, which could not be confirmed: a fault as small "
                               "looks the same; if the other side computes so, declare it with "
                               "--arithmetic %s",
                               nodes->count ? "" : " in \"",
                               STR_ARG(nodes->count ? (str){0} : tensor->name),
                               nodes->count ? "" : "\"", spec.text));
    if (nodes->count)
        return findings_add_culprit(c->found, f);
    findings_blame(c->found, BLAME_PRECISION);
    return findings_add_note(c->found, f);
}

/* One finding for each kind of habit, with the one declaration that covers them all. */
static oxp_status accuse_unshared(profile *p, const region_list *unshared, arithmetic shared)
{
    arithmetic guess = shared;
    for (size_t i = 0; i < unshared->count; i++)
        guess = arithmetic_with(guess, &unshared->items[i].record->model);
    for (habit_kind kind = HABIT_PRODUCTS; kind <= HABIT_SATURATION; kind++) {
        node_list nodes = {0};
        const oxp_value *first = NULL;
        bool confirmed = true;
        for (size_t i = 0; i < unshared->count; i++) {
            const region_record *r = unshared->items[i].record;
            const oxp_value *value = unshared->items[i].value;
            const oxp_node *node =
                kind == HABIT_PRODUCTS && r->product ? r->product : value->producer;
            if (r->habit->kind != kind || !node)
                continue;
            OXP_TRY(VEC_PUSH(&p->memory, &nodes, (oxp_node *)node));
            first = first ? first : value;
            confirmed &= r->confirmed || kind == HABIT_STORAGE;
        }
        guess.saturates = kind == HABIT_SATURATION;
        if (first)
            OXP_TRY(profile_accuse(p->c, &nodes, first, &guess, confirmed));
    }
    return OXP_OK;
}

oxp_status profile_conclude(profile *p, sweep_pair *const *pairs, size_t count)
{
    region_list regions = {0}, unshared = {0};
    arithmetic shared = p->base;
    if (p->stored_matters)
        shared = arithmetic_with(shared, &(arithmetic){.coarsest = p->stored});
    shared.int8 |= p->on_lattices || p->step_of.count;
    for (size_t i = 0; i < count; i++) {
        judged_region region = {pairs[i]->value, pointer_get(&p->region_of, pairs[i]->value),
                                pairs[i]->differs};
        if (region.record)
            OXP_TRY(VEC_PUSH(&p->memory, &regions, region));
    }
    for (size_t i = 0; i < regions.count; i++) {
        const region_record *r = regions.items[i].record;
        if (!r->habit || regions.items[i].differs)
            continue;
        const habit *h = shared_habit(p, &regions, r);
        if (h)
            shared = arithmetic_with(shared, &h->adds);
        else
            OXP_TRY(VEC_PUSH(&p->memory, &unshared, regions.items[i]));
    }
    OXP_TRY(accuse_unshared(p, &unshared, shared));
    p->base = shared;
    return findings_judged_at(p->c->found, &shared, p->infers ? "inferred" : "declared");
}
