/* All culprits are tried at once, each in its own way. One check then tells which of them must try
 * their next, so a fault in every block costs no more checks than a single one. */
#include "fix/mend.h"

#include "fix/compare.h"

typedef struct open_case {
    const finding *culprit;
    size_t way;
    bool given_up, failed;
} open_case;

typedef struct stage {
    mending *m;
    bool of_file;
    VEC(open_case) cases;
    size_t most_at_once; /* 1 after a failure that nobody could be blamed for */
    arena memory;
} stage;

typedef struct cure_round {
    oxp_editor *e;
    change_log log;
    str_map case_of; /* by the name of a tensor that its nodes make */
    VEC(open_case *) applied;
    oxp_model *result;
    check_findings *found, *proof;
    arena memory;
} cure_round;

static oxp_status claim(cure_round *t, const oxp_node *node, open_case *p)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        const oxp_value *value = node->outputs.items[i];
        OXP_TRY(value ? map_put(&t->memory, &t->case_of, value->name, p) : OXP_OK);
    }
    return OXP_OK;
}

typedef struct claimant {
    cure_round *t;
    open_case *p;
    size_t first_id;
} claimant;

static oxp_status claim_new(void *context, oxp_node *node)
{
    const claimant *c = context;
    return node->id >= c->first_id ? claim(c->t, node, c->p) : OXP_OK;
}

static oxp_status apply(cure_round *t, const stage *st, surgery *s, open_case *p)
{
    claimant newer = {t, p, t->e->model->node_count};
    attempt a = {s, p->culprit, p->way, st->m->sim, st->m->edit, &t->log};
    oxp_status status = st->of_file ? attempt_file_cure(&a) : attempt_runtime_cure(&a);
    p->way = a.way;
    p->failed = status != NULL;
    p->given_up = !status && !a.made;
    if (!a.made || status)
        return status;
    for (size_t i = 0; i < p->culprit->nodes.count; i++)
        OXP_TRY(claim(t, p->culprit->nodes.items[i], p));
    OXP_TRY(graph_walk(t->e->model->graph, claim_new, &newer));
    return VEC_PUSH(&t->memory, &t->applied, p);
}

static oxp_status apply_all(cure_round *t, stage *st)
{
    surgery s;
    OXP_TRY(editor_new(&t->e, st->m->model));
    OXP_TRY(surgery_begin(&s, t->e));
    for (size_t i = 0; i < st->cases.count && t->applied.count < st->most_at_once; i++)
        OXP_TRY(st->cases.items[i].given_up ? OXP_OK : apply(t, st, &s, &st->cases.items[i]));
    if (!st->of_file)
        return surgery_end(&s);
    /* A cure of the file may change shapes, so what it declares is no longer trusted. */
    OXP_TRY(surgery_sweep(&s));
    OXP_TRY(editor_settle(t->e));
    OXP_TRY(editor_infer(t->e));
    return editor_annotate(t->e, NULL);
}

/* That the respelled model computes what the present one does. */
static oxp_status prove(bool *equal, cure_round *t, const mending *m)
{
    check_options options = {.simulator = m->options->simulator,
                             .inputs = m->options->inputs,
                             .reference = m->model,
                             .against_name = m->model->path,
                             .watcher = m->options->watcher};
    OXP_TRY(ARENA_NEW(&t->proof, &t->memory, 1));
    oxp_status status = check_model(t->proof, t->result, &options);
    *equal = !status && t->proof->verdict != VERDICT_MISMATCH && !t->proof->suspects;
    return forgive_refusal(status);
}

static bool has_blame(const stage *st, const finding *f)
{
    return st->of_file ? f->blame == BLAME_MODEL
                       : f->blame == BLAME_RUNTIME || f->blame == BLAME_OPTIMIZER;
}

/* Marks those whose nodes are accused still. */
static void find_failures(const cure_round *t, const stage *st, const check_findings *found)
{
    for (size_t i = 0; i < found->culprits.count; i++) {
        const finding *f = found->culprits.items[i];
        for (size_t n = 0; (found == t->proof || has_blame(st, f)) && n < f->nodes.count; n++) {
            const oxp_value *value = node_output(f->nodes.items[n], 0);
            open_case *p = value ? map_get(&t->case_of, value->name) : NULL;
            if (p)
                p->failed = true;
        }
    }
}

/* Moves those that failed on to their next way, and tells whether there were any. */
static bool move_on(stage *st)
{
    bool any = false;
    for (open_case *p = st->cases.items; p && p < st->cases.items + st->cases.count; p++) {
        any |= p->failed;
        p->way += p->failed;
        p->failed = false;
    }
    return any;
}

static oxp_status try_round(bool *progress, bool *over, cure_round *t, stage *st)
{
    oxp_status refusal = apply_all(t, st);
    bool sound = !refusal;
    OXP_TRY(forgive_refusal(refusal));
    if (move_on(st) || (*over = !t->applied.count))
        return OXP_OK;
    OXP_TRY(sound ? mending_try(&t->result, &t->found, st->m, t->e) : OXP_OK);
    if ((sound = t->found != NULL)) {
        find_failures(t, st, t->found);
        OXP_TRY(st->of_file ? OXP_OK : prove(&sound, t, st->m));
    }
    if (t->proof)
        find_failures(t, st, t->proof);
    if (move_on(st))
        return OXP_OK;
    if (!sound) {
        t->applied.items[0]->way += t->applied.count == 1;
        st->most_at_once = 1;
        return OXP_OK;
    }
    check_findings *found = t->found;
    t->found = NULL;
    *progress = *over = true;
    return mending_accept(st->m, t->result, found, &t->log);
}

static void cure_round_free(cure_round *t)
{
    mending_drop(t->found);
    if (t->proof)
        findings_free(t->proof);
    editor_free(t->e);
    changes_free(&t->log);
    arena_free(&t->memory);
}

static oxp_status run_stage(bool *progress, stage *st)
{
    const check_findings *found = st->m->found;
    for (size_t i = 0; i < found->culprits.count; i++)
        if (has_blame(st, found->culprits.items[i]))
            OXP_TRY(VEC_PUSH(&st->memory, &st->cases, (open_case){found->culprits.items[i]}));
    for (bool over = !st->cases.count; !over;) {
        cure_round t = {0};
        oxp_status status = monitor_tick(st->m->options->watcher, "trying cures", 0, 0);
        if (!status)
            status = try_round(progress, &over, &t, st);
        cure_round_free(&t);
        OXP_TRY(status);
    }
    return OXP_OK;
}

oxp_status mend_culprits(bool *progress, mending *m, bool of_file)
{
    stage st = {m, of_file, .most_at_once = SIZE_MAX};
    *progress = false;
    oxp_status status = run_stage(progress, &st);
    arena_free(&st.memory);
    return status;
}
