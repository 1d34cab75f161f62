#include "report/eval_json.h"

const char *const side_keys[SIDES] = {"candidate", "reference"};

static void put_share(json_at at, const char *key, const eval_findings *f, size_t hits, bool known)
{
    if (known)
        put_number(at, key, (double)hits / (double)f->summary->scored);
    else
        put_null(at, key);
}

static void put_side(json_at root, const eval_findings *f, int side)
{
    const eval_summary *s = f->summary;
    int ran = MIN(side, f->job->side_count - 1);
    json_at at = put_object(root, side_keys[side]);
    put_text(at, "model", f->job->sides[ran].model->path);
    put_name(at, "engine", f->all->engines[ran]);
    put_share(at, "top1", f, s->top1[side], s->has_accuracy);
    put_share(at, "top5", f, s->top5[side], s->has_accuracy && s->classes > 1);
    put_side_metrics(at, f, side);
    if (f->job->data.columns || s->task == TASK_TEXT) {
        put_null(at, "preprocessing");
        return;
    }
    buffer steps = {0};
    image_recipe_describe(&steps, &f->job->sides[ran].recipe);
    put_buffer(at, "preprocessing", &steps);
    buffer_free(&steps);
}

static void put_difference(json_at root, const eval_findings *f)
{
    const eval_summary *s = f->summary;
    if (!s->has_accuracy || f->job->side_count == 1) {
        put_null(root, "difference");
        return;
    }
    json_at at = put_object(root, "difference");
    put_number(at, "top1", ((double)s->gained - (double)s->lost) / (double)s->scored);
    put_number(at, "low", s->difference.low);
    put_number(at, "high", s->difference.high);
    put_number(at, "confidence", 0.95);
    put_int(at, "lost", (int64_t)s->lost);
    put_int(at, "gained", (int64_t)s->gained);
}

json_at put_eval_sample(json_at into, const char *key, const eval_findings *f, size_t index)
{
    const sample *s = &f->job->data.samples.items[index];
    json_at at = put_object(into, key);
    put_int(at, "index", (int64_t)index);
    put_text(at, "name", s->name);
    put_text(at, "path", s->path);
    return at;
}

static json_at put_class(json_at into, const char *key, const eval_findings *f, int64_t number)
{
    json_at at = put_object(into, key);
    str name = dataset_class_name(&f->job->data, number);
    if (number >= 0 || f->summary->classes == 1)
        put_int(at, "class", number);
    else
        put_null(at, "class");
    if (name.size > 0)
        put_name(at, "name", name);
    else
        put_null(at, "name");
    return at;
}

static void put_flipped(json_at list, const eval_findings *f, size_t index)
{
    const eval_record *record = &f->all->records[index];
    int64_t label = f->job->data.samples.items[index].label;
    json_at at = put_eval_sample(list, NULL, f, index);
    put_number(at, "relative_error", record->error);
    put_sample_metrics(at, f, index);
    if (f->summary->task != TASK_CLASSES)
        return;
    for (int side = 0; side < SIDES; side++) {
        json_at choice = put_class(at, side_keys[side], f, double_to_int(record->top[side][0]));
        if (f->summary->classes > 1)
            put_number(choice, "score", record->top_score[side]);
    }
    if (!f->summary->has_accuracy)
        return;
    put_class(at, "label", f, label);
    bool lost = record->top[REFERENCE][0] == (double)label;
    bool gained = record->top[CANDIDATE][0] == (double)label;
    put_text(at, "effect", lost ? "lost" : gained ? "gained" : "neither");
}

static void put_errors(json_at root, const eval_findings *f, const char *command)
{
    const eval_summary *s = f->summary;
    const eval_record *record = &f->all->records[s->worst];
    json_at at = put_object(root, "distance");
    put_number(at, "relative_mean", s->mean_error);
    put_number(at, "relative_median", s->median_error);
    put_number(at, "relative_max", s->max_error);
    put_number(at, "max_abs", s->max_abs);
    put_number(at, "min_cosine", s->min_cosine);
    json_at worst = put_eval_sample(root, "worst", f, s->worst);
    put_name(worst, "output",
             f->job->sides[CANDIDATE].outputs.items[(size_t)record->worst_output]->name);
    put_text(worst, "command", command);
}

static void put_lists(json_at root, const eval_findings *f)
{
    const eval_summary *s = f->summary;
    json_at flipped = put_array(root, "flipped");
    for (size_t i = 0; i < s->flipped.count; i++)
        put_flipped(flipped, f, s->flipped.items[i]);
    json_at unreadable = put_array(root, "unreadable");
    for (size_t i = 0; i < s->left_out.count; i++)
        put_name(put_eval_sample(unreadable, NULL, f, s->left_out.items[i]), "why",
                 eval_problem(f->job, f->all, s->left_out.items[i]));
    json_at notes = put_array(root, "notes");
    for (size_t i = 0; i < s->notes.count; i++)
        put_text(notes, NULL, s->notes.items[i]);
}

static void put_numbering(json_at root, const eval_summary *s)
{
    const numbering *found = &s->renumbered;
    if (!found->order) {
        put_null(root, "numbering");
        return;
    }
    json_at at = put_object(root, "numbering");
    put_text(at, "order", found->order);
    put_text(at, "flag", found->flag);
    if (s->task != TASK_CLASSES)
        return;
    put_number(at, "top1", found->top1);
    json_at labels = put_array(at, "classes");
    for (size_t i = 0; i < found->labels.count; i++)
        put_text(labels, NULL, found->labels.items[i].data);
}

oxp_status eval_report(oxp_report **out, const eval_job *job, const eval_part *all,
                       const eval_summary *summary, const char *command)
{
    static const struct {
        const char *word;
        oxp_outcome outcome;
    } verdicts[] = {
        [EVAL_PASS] = {"pass", OXP_OUTCOME_OK},
        [EVAL_FAIL] = {"fail", OXP_OUTCOME_DIFFERENT},
        [EVAL_INCOMPLETE] = {"incomplete", OXP_OUTCOME_INCOMPLETE},
        [EVAL_MEASURED] = {"measured", OXP_OUTCOME_OK},
    };
    eval_findings f = {job, all, summary};
    json_doc doc;
    json_at root = doc_start(&doc);
    put_text(root, "verdict", verdicts[summary->verdict].word);
    if (summary->verdict == EVAL_INCOMPLETE)
        put_text(root, "error", summary->headline);
    put_text(root, "summary", summary->headline);
    put_text(root, "data", job->options.data.data.path);
    put_text(root, "task", task_name(summary->task));
    put_int(root, "samples", (int64_t)summary->scored);
    if (summary->task == TASK_TEXT)
        put_number(root, "agreement",
                   (double)summary->text.same_top / (double)summary->text.predictions);
    else
        put_share(root, "agreement", &f, summary->scored - summary->flipped.count, true);
    for (int side = 0; side < SIDES; side++)
        put_side(root, &f, side);
    put_difference(root, &f);
    put_metrics(root, &f);
    put_number(root, "loss", summary->loss);
    put_number(root, "max_drop", job->options.max_drop);
    put_number(root, "max_error", job->options.max_error);
    put_errors(root, &f, command);
    put_lists(root, &f);
    put_numbering(root, summary);
    put_exhibits(root, &f);
    json_at seconds = put_object(root, "seconds");
    put_number(seconds, "total", all->seconds);
    put_number(seconds, "inference", all->inference_seconds);
    return report_new(out, "eval", doc_finish(&doc), print_eval,
                      verdicts[summary->verdict].outcome);
}
