/* The file against the values that a framework computed. */
#include "check/explain/cure.h"
#include "check/explain/describe.h"
#include "check/limits/similarity.h"
#include "check/padding.h"
#include "check/pairing/sweep.h"
#include "check/sharpness.h"
#include "check/sources/profile.h"
#include "check/sources/saved.h"
#include "check/sources/saved_arithmetic.h"
#include "check/sources/saved_lowered.h"
#include "check/sources/saved_rows.h"
#include "check/sources/sources.h"

typedef struct framework_link {
    checker *c;
    saved_envelopes limits;
    saved_lowered lowered;
    row_layout rows;
    bool rows_agree;            /* as a set, within what rounding leaves open */
    oxp_value *beyond_rounding; /* an output that only the measured rounding shows to be wrong */
    envelope *whole;            /* the one that `wrong` was judged by */
    profile profile;            /* of the steps */
    frame wanted;               /* the outputs that can be judged */
    oxp_value *wrong;
    judgement judgement;
    bool accused;     /* a step chose or rounded otherwise than the framework's, and is a culprit */
    bool steps_agree; /* the sweep reached every output, and each step was right */
    mask_list masks;  /* with padding, if the inputs were made up */
} framework_link;

/* Marks the nodes behind an output, and tells whether a comparison of it means anything. */
static oxp_status cover_output(bool *judgeable, checker *c, oxp_value *output)
{
    window behind;
    OXP_TRY(window_behind(&behind, &c->sample.memory, c->model->graph, &output, 1, NULL, NULL));
    *judgeable = frame_own(&c->sample.expected, output) != NULL;
    if (!*judgeable && output->producer)
        OXP_TRY(coverage_unchecked(c->found, output->producer,
                                   "%s has no value for its output \"%.*s\"",
                                   c->options->against_name, STR_ARG(output->name)));
    for (size_t i = 0; *judgeable && i < behind.count; i++) {
        if (!node_is_random(behind.nodes[i]))
            continue;
        *judgeable = false;
        frame_drop(&c->sample.expected, output);
        OXP_TRY(coverage_unchecked(c->found, behind.nodes[i],
                                   "the framework drew other random "
                                   "numbers, so the outputs after it cannot be compared"));
    }
    for (size_t i = 0; *judgeable && i < behind.count; i++)
        coverage_checked(c->found, behind.nodes[i]);
    return OXP_OK;
}

static oxp_status excuse_padding(framework_link *link, envelope *whole, oxp_value *output)
{
    checker *c = link->c;
    const oxp_tensor *saved = frame_own(&c->sample.expected, output);
    bool agrees = true;
    if (link->masks.count)
        OXP_TRY(envelope_accepts(&agrees, whole, output, saved, NULL));
    if (agrees)
        return OXP_OK;
    oxp_tensor *excused;
    OXP_TRY(padding_overlay(&excused, &link->masks, saved, envelope_find(whole, output)->right));
    oxp_status status = envelope_accepts(&agrees, whole, output, excused, NULL);
    if (!status && agrees)
        status = frame_put(&c->sample.expected, output, excused);
    tensor_unref(excused);
    if (status || !agrees)
        return status;
    return findings_note(c->found, NULL, "\"%.*s\" differs, but only at padded positions",
                         STR_ARG(output->name));
}

static oxp_status judge_output(framework_link *link, oxp_value *output)
{
    checker *c = link->c;
    envelope *whole = saved_envelope_for(&link->limits, output);
    OXP_TRY(excuse_padding(link, whole, output));
    const oxp_tensor *saved = frame_own(&c->sample.expected, output);
    const oxp_tensor *simulated = envelope_find(whole, output)->right;
    OXP_TRY(frame_put(&link->wanted, output, saved));
    /* Where the specification leaves a choice, the runtime's is as good as the simulator's. */
    bool has_choice = c->deployment.deviated && !c->found->culprits.count;
    judgement j;
    OXP_TRY(envelope_judge(&j, whole, output, saved,
                           has_choice ? frame_own(&c->sample.candidate, output) : NULL));
    oxp_status status = OXP_OK;
    if (!judgement_passes(&j))
        status = checker_disagrees(c, output, simulated, saved, &j);
    else if (envelope_is_void(whole, output) && output->producer && !c->options->steps)
        status =
            coverage_unchecked(c->found, output->producer,
                               "rounding alone could explain any value of \"%.*s\"; compare layer "
                               "by layer, with --against ORIGINAL.onnx or --recording",
                               STR_ARG(output->name));
    else if (j.excused && !j.flips.flipped)
        status = findings_note(c->found, output->producer,
                               "%zu of %zu elements differ from the framework's: %s", j.excused,
                               j.count, j.excuse);
    if (!status && !c->options->steps)
        status = sharpness_record(c, output, &j);
    if (judgement_passes(&j) || link->wrong) {
        judgement_free(&j);
    } else {
        link->whole = whole;
        link->wrong = output;
        link->judgement = j;
    }
    return status;
}

/* Another output whose saved values are those of the wrong one; or NULL. */
static oxp_status find_mixed_up(const oxp_value **out, framework_link *link)
{
    const value_list *outputs = &link->c->model->graph->outputs;
    const oxp_tensor *simulated = envelope_find(link->whole, link->wrong)->right;
    *out = NULL;
    for (size_t i = 0; !*out && i < outputs->count; i++) {
        const oxp_value *other = outputs->items[i];
        const oxp_tensor *saved = frame_own(&link->wanted, other);
        bool fits = false;
        if (saved && pointer_get(&link->c->sample.disagrees, other) && other != link->wrong)
            OXP_TRY(envelope_accepts(&fits, link->whole, link->wrong, saved, NULL));
        *out = fits && !tensor_is_uniform(simulated) ? other : NULL;
    }
    return OXP_OK;
}

/* Where one node does all the work behind an output, no other can be at fault. */
static oxp_status name_sole_suspect(finding *f, checker *c, oxp_value *output)
{
    window behind, working;
    OXP_TRY(window_behind(&behind, &c->sample.memory, c->model->graph, &output, 1, NULL, NULL));
    OXP_TRY(roles_working_nodes(&working, &c->sample.memory, &c->referee.roles, &behind));
    oxp_node *sole = NULL;
    for (size_t i = 0; i < working.count; i++) {
        if (working.count > 1 &&
            (node_only_views(working.nodes[i]) || node_among(working.nodes[i], "ml:ZipMap")))
            continue;
        if (sole)
            return OXP_OK;
        sole = working.nodes[i];
    }
    return sole ? VEC_PUSH(&c->found->memory, &f->nodes, sole) : OXP_OK;
}

/* With only the outputs to go by, a node can be named when a change to it cures them. */
static oxp_status place_by_cure(framework_link *link)
{
    checker *c = link->c;
    const oxp_tensor *simulated = envelope_find(link->whole, link->wrong)->right;
    if (link->whole->overflowed && !tensor_is_finite(simulated))
        return checker_overflow(c, link->whole);
    const oxp_value *other;
    OXP_TRY(find_mixed_up(&other, link));
    if (other) {
        findings_blame(c->found, BLAME_MODEL);
        return findings_note(c->found, NULL,
                             "the file's \"%.*s\" holds what was saved for \"%.*s\": the outputs "
                             "are in another order, or their names are mixed up",
                             STR_ARG(link->wrong->name), STR_ARG(other->name));
    }
    cure found;
    finding *f;
    OXP_TRY(cure_search(&found, c, &(cure_goal){link->whole, &link->wanted, NULL}));
    OXP_TRY(checker_fault(&f, c, link->whole, BLAME_MODEL, link->wrong, simulated,
                          frame_own(&link->wanted, link->wrong), &link->judgement));
    f->nodes = found.nodes;
    const char *error = f->detail;
    f->detail = "";
    if (found.nodes.count) {
        OXP_TRY(checker_append(c, f, "with %s the outputs match the framework's", found.change));
        OXP_TRY(
            checker_append(c, f, "as it is, in \"%.*s\" %s", STR_ARG(link->wrong->name), error));
        OXP_TRY(cure_prescribe(c, f, &found));
        return findings_add_culprit(c->found, f);
    }
    OXP_TRY(checker_append(
        c, f, "the file computes something else than the framework did: in \"%.*s\" %s",
        STR_ARG(link->wrong->name), error));
    bool cheap;
    OXP_TRY(saved_blame_arithmetic(&cheap, c, link->whole, &link->wanted, link->wrong));
    if (cheap)
        return OXP_OK;
    OXP_TRY(name_sole_suspect(f, c, link->wrong));
    if (f->nodes.count)
        return findings_add_culprit(c->found, f);
    findings_blame(c->found, BLAME_MODEL);
    OXP_TRY(checker_append(c, f,
                           "%s, so no node can be named from the outputs alone; "
                           "onnxprobe.torch.verify compares every layer",
                           found.out_of_time ? "no cure was found within --search-time"
                                             : "no other value of an attribute cures it"));
    return findings_add_note(c->found, f);
}

/* What the specification allows is still a fault if it is not what the framework does. */
static oxp_status accuse_choice(checker *c, const sweep_pair *pair)
{
    window alone = window_of_node(pair->value->producer);
    finding *f;
    OXP_TRY(checker_finding(&f, c, &alone, BLAME_MODEL, pair->value));
    f->reference_tensor = pair->entry->name;
    OXP_TRY(checker_append(c, f, "%s; the file decides it otherwise than the framework does",
                           pair->choice));
    return findings_add_culprit(c->found, f);
}

static oxp_status see_pairs(void *context, sweep_pair *const *pairs, size_t count)
{
    framework_link *link = context;
    size_t outputs = 0, faults = link->c->found->faults;
    OXP_TRY(profile_conclude(&link->profile, pairs, count));
    size_t differing = link->c->found->faults - faults;
    link->accused |= differing > 0;
    for (size_t i = 0; i < count; i++) {
        outputs += frame_own(&link->wanted, pairs[i]->value) != NULL;
        differing += pairs[i]->differs;
    }
    link->steps_agree = link->c->options->steps && !differing && outputs >= link->wanted.count;
    for (size_t i = 0; link->steps_agree && link->wrong && i < count; i++)
        if (pairs[i]->choice && !link->c->options->varied_from) {
            link->accused = true;
            OXP_TRY(accuse_choice(link->c, pairs[i]));
        }
    return OXP_OK;
}

/* A detector's order of nearly equal scores decides which boxes it gives, and how many. */
static oxp_status pardon_outputs(checker *c)
{
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; !c->found->faults && i < outputs->count; i++)
        OXP_TRY(pointer_put(&c->sample.memory, &c->sample.disagrees, outputs->items[i], NULL));
    return findings_note(c->found, NULL,
                         "the outputs differ, but every step is right on the framework's own "
                         "inputs to it: a tie or a rounding fell the other way on the way there");
}

static oxp_status sweep_steps(size_t *faults, framework_link *link)
{
    checker *c = link->c;
    tensor_catalog catalog = {0};
    pairing_policy policy = {c,
                             &catalog,
                             saved_model(c),
                             "reference",
                             BLAME_MODEL,
                             .lists_steps = c->options->steps != NULL,
                             .conclude = see_pairs,
                             .context = link};
    oxp_status status = saved_fill_catalog(&policy, &link->wanted);
    profile_open(&link->profile, &policy);
    if (!status)
        status = sweep_model(faults, &policy);
    catalog_release(&catalog);
    return status;
}

/* A detector that finds nothing gives the same empty lists whatever its weights are. */
static oxp_status distrust_empty_outputs(checker *c)
{
    const value_list *outputs = &c->model->graph->outputs;
    const oxp_value *empty = NULL;
    for (size_t i = 0; i < outputs->count; i++) {
        const oxp_tensor *saved = frame_own(&c->sample.expected, outputs->items[i]);
        if (saved && saved->count && !(tensor_holds_numbers(saved) && tensor_is_uniform(saved)))
            return OXP_OK;
        if (saved && !saved->count && outputs->items[i]->producer)
            empty = outputs->items[i];
    }
    return empty ? coverage_unchecked(c->found, empty->producer,
                                      "\"%.*s\" is empty, and no other output tells more: use an "
                                      "input for which the model gives something",
                                      STR_ARG(empty->name))
                 : OXP_OK;
}

static oxp_status judge_outputs(framework_link *link, arithmetic model)
{
    checker *c = link->c;
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        bool judgeable;
        OXP_TRY(cover_output(&judgeable, c, outputs->items[i]));
        const char *excess = NULL;
        bool in_rows = row_layout_has(&link->rows, outputs->items[i]);
        if (judgeable && link->lowered.u && !in_rows)
            OXP_TRY(saved_lowered_judge(&excess, &link->lowered, i));
        if (!judgeable || (in_rows ? link->rows_agree : link->lowered.u && !excess))
            continue;
        /* A cure is tried within an envelope, so it needs an output that fails there too. */
        if (!link->limits.plain && !link->limits.lowered.targets.count)
            OXP_TRY(saved_envelopes_open(&link->limits, c, model));
        OXP_TRY(judge_output(link, outputs->items[i]));
        link->beyond_rounding =
            excess && !link->beyond_rounding ? outputs->items[i] : link->beyond_rounding;
        OXP_TRY(
            excess ? pointer_put(&c->sample.memory, &c->sample.disagrees, outputs->items[i], excess)
                   : OXP_OK);
    }
    return OXP_OK;
}

/* The steps have shown an arithmetic that the outputs alone could not. */
static oxp_status judge_outputs_again(framework_link *link)
{
    checker *c = link->c;
    const value_list *outputs = &c->model->graph->outputs;
    for (size_t i = 0; !c->found->faults && i < outputs->count; i++)
        OXP_TRY(pointer_put(&c->sample.memory, &c->sample.disagrees, outputs->items[i], NULL));
    judgement_free(&link->judgement);
    saved_envelopes_free(&link->limits);
    link->limits.plain = NULL;
    link->wrong = NULL;
    return judge_outputs(link, link->profile.base);
}

static oxp_status blame_beyond_rounding(checker *c, const oxp_value *output)
{
    findings_blame(c->found, BLAME_MODEL);
    return findings_note(
        c->found, NULL,
        "the file computes something else than the framework did: \"%.*s\" differs by more than "
        "its rounding explains; --against ORIGINAL.onnx names the node",
        STR_ARG(output->name));
}

static oxp_status open_outputs_alone(framework_link *link)
{
    checker *c = link->c;
    OXP_TRY(row_layout_find(&link->rows, &c->sample.memory, c->model->graph, &c->sample.expected));
    OXP_TRY(saved_rows_reorder(c, &link->rows));
    OXP_TRY(saved_lowered_open(&link->lowered, c, &link->rows));
    return link->lowered.u && link->rows.outputs.count
               ? saved_rows_judge(&link->rows_agree, &link->lowered)
               : OXP_OK;
}

static oxp_status compare(framework_link *link)
{
    checker *c = link->c;
    OXP_TRY(saved_pair_outputs(c));
    OXP_TRY(c->options->varied_from ? padding_find(&link->masks, c) : OXP_OK);
    OXP_TRY(saved_has_steps(c) || c->options->varied_from ? OXP_OK : open_outputs_alone(link));
    OXP_TRY(judge_outputs(link, saved_model(c)));
    if ((link->wrong || link->beyond_rounding) && c->sample.generated)
        return checker_needs_inputs(c, c->options->against_name);
    if (link->lowered.u && !link->wrong)
        return link->beyond_rounding ? blame_beyond_rounding(c, link->beyond_rounding)
                                     : saved_lowered_cost(&link->lowered);
    if (!link->wrong && !c->options->steps)
        OXP_TRY(distrust_empty_outputs(c));
    size_t faults = 0;
    /* Steps may differ at padded positions, which only the outputs can be told apart by. */
    if (saved_has_steps(c) && (link->wrong || !link->masks.count))
        OXP_TRY(sweep_steps(&faults, link));
    if (!link->wrong || faults || link->accused)
        return OXP_OK;
    if (arithmetic_roundoff(&link->profile.base) > arithmetic_roundoff(&link->whole->model))
        OXP_TRY(judge_outputs_again(link));
    if (!link->wrong)
        return OXP_OK;
    return link->steps_agree ? pardon_outputs(c) : place_by_cure(link);
}

oxp_status link_framework(checker *c)
{
    OXP_TRY(checker_simulate(c));
    framework_link link = {.c = c};
    /* A node that cannot run may be the victim of a fault before it, which the steps can show. */
    oxp_status status = c->sample.simulated ? compare(&link)
                        : c->options->steps ? sweep_steps(&(size_t){0}, &link)
                                            : OXP_OK;
    judgement_free(&link.judgement);
    frame_clear(&link.wanted);
    saved_envelopes_free(&link.limits);
    saved_lowered_free(&link.lowered);
    profile_free(&link.profile);
    return status;
}
