/* The changes that leave every layer quantised: unsigned weights, and better ranges. */
#include "fix/quantised/search.h"

#include "eval/loader.h"
#include "fix/compare.h"
#include "fix/quantised/ranges.h"
#include "fix/surgery.h"

/* A change that leaves more of the damage than this may owe its gain to chance. */
#define WORTHWHILE_SHARE 0.8
#define MOST_CALIBRATION_SAMPLES 64

typedef struct proposal {
    oxp_editor *e;
    node_list nodes; /* of the model before it */
    const char *detail;
    double damage;
} proposal;

static oxp_status measure_proposal(proposal *p, accuracy_search *s, double present)
{
    p->damage = present;
    if (!p->nodes.count)
        return OXP_OK;
    accuracy found;
    oxp_status status = accuracy_measure(&found, s, p->e->model, &s->ranking_rows);
    p->damage = status ? present : accuracy_damage(&found);
    return forgive_refusal(status);
}

static oxp_status accept(accuracy_search *s, const proposal *p, double *present)
{
    if (!(p->damage < WORTHWHILE_SHARE * *present))
        return OXP_OK;
    *present = p->damage;
    OXP_TRY(changes_add(&s->changes, &p->nodes, "%s", p->detail));
    return search_adopt(s, p->e);
}

static oxp_status try_unsigned(proposal *p, accuracy_search *s, double *present)
{
    surgery op;
    OXP_TRY(editor_new(&p->e, s->layers.model));
    OXP_TRY(surgery_begin(&op, p->e));
    for (size_t id = 0; id < p->e->loaded_nodes; id++) {
        bool done = false;
        if (op.nodes[id] && !op.nodes[id]->graph->function)
            OXP_TRY(weights_to_unsigned(&done, p->e, op.nodes[id]));
        if (done)
            OXP_TRY(VEC_PUSH(&s->memory, &p->nodes, op.nodes[id]));
    }
    OXP_TRY(surgery_end(&op));
    OXP_TRY(measure_proposal(p, s, *present));
    return accept(s, p, present);
}

static oxp_status observe(range_study *study, accuracy_search *s)
{
    size_t count = MIN(s->search_rows.count, MOST_CALIBRATION_SAMPLES);
    for (size_t i = 0; i < count; i++) {
        OXP_TRY(monitor_tick(s->watcher, "measuring the ranges", i, count));
        oxp_tensors *given;
        OXP_TRY(tensor_set_new(&given));
        size_t row = s->search_rows.items[i * s->search_rows.count / count];
        oxp_status unread = eval_sample_inputs(given, s->job, row);
        oxp_status status =
            unread ? forgive_refusal(unread) : ranges_observe(study, s->runtime, given);
        tensor_set_free(given);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static oxp_status try_ranges(proposal both[2], range_study *study, accuracy_search *s,
                             double *present)
{
    *study = (range_study){&s->layers};
    oxp_status unseen = observe(study, s);
    if (unseen || !study->counts) /* not every runtime shows its inner tensors */
        return forgive_refusal(unseen);
    for (int i = 0; i < 2; i++) {
        OXP_TRY(editor_new(&both[i].e, s->layers.model));
        OXP_TRY(ranges_mend(&both[i].nodes, &s->memory, both[i].e, study, i == 0));
        OXP_TRY(measure_proposal(&both[i], s, *present));
    }
    return accept(s, &both[both[1].damage < WORTHWHILE_SHARE * both[0].damage], present);
}

oxp_status search_mend(accuracy_search *s)
{
    accuracy found;
    OXP_TRY(accuracy_measure(&found, s, s->layers.model, &s->ranking_rows));
    double present = accuracy_damage(&found);
    proposal tried[] = {{.detail = "stored the weights as uint8, whose products do not saturate"},
                        {.detail = "widened the range, which cut off values of the data"},
                        {.detail = "fitted the range to the values of the data"}};
    range_study study = {0};
    oxp_status status = try_unsigned(&tried[0], s, &present);
    if (!status)
        status = try_ranges(&tried[1], &study, s, &present);
    ranges_free(&study);
    for (size_t i = 0; i < COUNT_OF(tried); i++)
        editor_free(tried[i].e);
    return status;
}
