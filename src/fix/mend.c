#include "fix/mend.h"

#include "fix/compare.h"
#include "model/save.h"
#include <stdlib.h>

/* One fault may hide another, and that one a third. */
enum {
    MOST_STAGES = 12
};

void mending_drop(check_findings *found)
{
    if (found)
        findings_free(found);
    free(found);
}

static oxp_status check_copy(check_findings **out, const mending *m, const oxp_model *model)
{
    if (!(*out = calloc(1, sizeof **out)))
        return error_memory();
    oxp_status status = check_model(*out, model, m->options);
    if (status) {
        mending_drop(*out);
        *out = NULL;
    }
    return status;
}

static oxp_status copy_and_check(oxp_model **model, check_findings **found, mending *m,
                                 oxp_editor *e)
{
    OXP_TRY(editor_validate(e, &(edit_policy){true}));
    OXP_TRY(VEC_PUSH(&m->memory, &m->made, NULL));
    OXP_TRY(model_copy(&m->made.items[m->made.count - 1], e->model, m->model->path));
    OXP_TRY(check_copy(found, m, m->made.items[m->made.count - 1]));
    *model = m->made.items[m->made.count - 1];
    return OXP_OK;
}

oxp_status mending_try(oxp_model **model, check_findings **found, mending *m, oxp_editor *e)
{
    *model = NULL;
    *found = NULL;
    /* Only the present model is needed, and the edited ones may be large. */
    size_t kept = 0;
    for (size_t i = 0; i < m->made.count; i++) {
        if (m->made.items[i] == m->model)
            m->made.items[kept++] = m->made.items[i];
        else
            model_free(m->made.items[i]);
    }
    m->made.count = kept;
    return forgive_refusal(copy_and_check(model, found, m, e));
}

oxp_status mending_accept(mending *m, const oxp_model *model, check_findings *found,
                          const change_log *log)
{
    mending_drop(m->found);
    m->found = found;
    m->model = model;
    return changes_append(&m->changes, log);
}

oxp_status mending_move_to(mending *m, const oxp_model *model)
{
    check_findings *found;
    OXP_TRY(check_copy(&found, m, model));
    return mending_accept(m, model, found, &(change_log){0});
}

static bool only_precision_is_left(const check_findings *found)
{
    return !found->blamed[BLAME_MODEL] && !found->blamed[BLAME_RUNTIME] &&
           !found->blamed[BLAME_OPTIMIZER];
}

bool mending_is_done(const mending *m)
{
    const check_findings *found = m->found;
    return !found->suspects && (found->verdict != VERDICT_MISMATCH ||
                                (m->leaves_precision && only_precision_is_left(found)));
}

oxp_status mend(mending *m)
{
    OXP_TRY(mending_move_to(m, m->model));
    bool progress = true;
    for (size_t stage = 0; progress && !mending_is_done(m) && stage < MOST_STAGES; stage++) {
        OXP_TRY(mend_culprits(&progress, m, true));
        /* An overflow makes the runtime's results no guide to its faults. */
        if (!progress && !m->leaves_precision && m->found->blamed[BLAME_PRECISION])
            OXP_TRY(mend_precision(&progress, m));
        if (!progress)
            OXP_TRY(mend_culprits(&progress, m, false));
    }
    return OXP_OK;
}

void mending_free(mending *m)
{
    mending_drop(m->found);
    for (size_t i = 0; i < m->made.count; i++)
        model_free(m->made.items[i]);
    changes_free(&m->changes);
    arena_free(&m->memory);
}
