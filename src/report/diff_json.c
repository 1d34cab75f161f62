#include "report/diff_report.h"

#include "report/inspect_report.h"

enum {
    LONGEST_LIST = 64 /* items of an attribute; a longer one is described */
};

const char *const diff_summary_keys[SUMMARY_ROWS] = {"initializers", "inputs",     "outputs",
                                                     "nodes",        "graph_misc", "model_misc"};
static const char *const sides[SIDES] = {"a", "b"};

static void put_shown(json_at at, const char *key, const diff_value *value)
{
    if (value->form == VALUE_TEXT) {
        put_name(at, key, value->text);
    } else if (value->form == VALUE_INT) {
        put_int(at, key, value->number);
    } else if (value->form == VALUE_ATTR) {
        put_attr_value(at, key, value->attr, LONGEST_LIST);
    } else {
        put_null(at, key);
    }
}

static void put_weights(json_at at, const weight_comparison *c)
{
    put_int(at, "count", (int64_t)c->count);
    if (c->measured) {
        put_int(at, "differing", (int64_t)c->differing);
        put_number(at, "max_abs", c->max_abs);
        put_number(at, "relative", c->relative);
    }
    if (c->relation)
        put_printf(at, "relation", "%s%s%s", c->relation, c->detail[0] ? " " : "", c->detail);
    else
        put_null(at, "relation");
}

static void put_if_any(json_at at, const char *key, str text)
{
    if (text.size)
        put_name(at, key, text);
}

static void put_change(json_at at, const diff_change *change)
{
    static const char *const kinds[] = {"added", "removed", "changed", "renamed"};
    static const char *const subjects[] = {"input", "output", "node", "initializer", "metadata"};
    put_text(at, "kind", kinds[change->kind]);
    put_text(at, "what", subjects[change->what]);
    for (int side = 0; side < SIDES; side++) {
        if (change->kind == (side == SIDE_A ? CHANGE_ADDED : CHANGE_REMOVED))
            put_null(at, sides[side]);
        else
            put_name(at, sides[side], change->names[side]);
    }
    put_bool(at, "cosmetic", change->cosmetic);
    put_if_any(at, "op", change->op);
    put_if_any(at, "inside", change->inside);
    put_if_any(at, "a_text", change->texts[SIDE_A]);
    put_if_any(at, "b_text", change->texts[SIDE_B]);
    put_if_any(at, "context", change->context);
    if (change->count)
        put_int(at, "count", (int64_t)change->count);
    json_at fields = put_array(at, "fields");
    for (size_t i = 0; i < change->fields.count; i++) {
        const diff_field *field = &change->fields.items[i];
        json_at item = put_object(fields, NULL);
        put_name(item, "field", field->name);
        for (int side = 0; side < SIDES; side++)
            put_shown(item, sides[side], &field->of[side]);
    }
    json_at attributes = {0};
    for (size_t i = 0; i < change->fields.count; i++) {
        if (change->fields.items[i].role != FIELD_ATTRIBUTE)
            continue;
        if (!attributes.doc)
            attributes = put_array(at, "attributes");
        put_name(attributes, NULL, change->fields.items[i].name);
    }
    if (change->weights && (change->weights->measured || change->weights->relation))
        put_weights(put_object(at, "weights"), change->weights);
}

static void put_group(json_at at, const diff_group *group)
{
    put_name(at, "title", group->title);
    json_at hunks = put_array(at, "hunks");
    for (size_t i = 0; i < group->hunks.count; i++) {
        const diff_hunk *hunk = group->hunks.items[i];
        json_at members = put_array(hunks, NULL);
        for (size_t k = 0; k < hunk->changes.count; k++)
            put_int(members, NULL, (int64_t)hunk->changes.items[k]->index);
    }
}

static void put_summary(json_at at, const tally *rows)
{
    for (size_t i = 0; i < SUMMARY_ROWS; i++) {
        json_at row = put_object(at, diff_summary_keys[i]);
        put_int(row, "same", (int64_t)rows[i].same);
        for (int side = 0; side < SIDES; side++)
            put_int(row, sides[side], (int64_t)rows[i].of[side]);
    }
}

static void put_findings(json_at root, const model_diff *found)
{
    static const char *const scopes[] = {"all", "weights-only", "ignore-weights"};
    put_text(root, "scope", scopes[found->options.scope]);
    put_number(root, "threshold", found->options.threshold);
    put_int(root, "within_threshold", (int64_t)found->within_threshold);
    json_at unchecked = put_array(root, "unchecked");
    for (size_t i = 0; i < found->unchecked.count; i++) {
        json_at item = put_object(unchecked, NULL);
        put_name(item, "name", found->unchecked.items[i].name);
        put_text(item, "why", found->unchecked.items[i].why);
    }
    json_at changes = put_array(root, "changes");
    for (size_t i = 0; i < found->changes.count; i++)
        put_change(put_object(changes, NULL), found->changes.items[i]);
    json_at groups = put_array(root, "groups");
    for (size_t i = 0; i < found->groups.count; i++)
        put_group(put_object(groups, NULL), found->groups.items[i]);
}

oxp_status diff_report(oxp_report **out, const model_diff *found, const diff_view *view)
{
    const classic_diff *classic = view->classic;
    bool differs = classic ? !classic->exact_match : found->changes.count > 0;
    oxp_outcome outcome = differs                  ? OXP_OUTCOME_DIFFERENT
                          : found->unchecked.count ? OXP_OUTCOME_INCOMPLETE
                                                   : OXP_OUTCOME_OK;
    json_doc doc;
    json_at root = doc_start(&doc);
    for (int side = 0; side < SIDES; side++)
        put_text(root, sides[side], view->labels[side]);
    if (outcome == OXP_OUTCOME_INCOMPLETE)
        put_printf(root, "error", "no difference was found, but %s could not be compared",
                   text_plural((int64_t)found->unchecked.count, "part").text);
    put_bool(root, "identical", outcome == OXP_OUTCOME_OK);
    put_bool(root, "equivalent", found->equivalent);
    put_number(root, "similarity", classic ? classic->score : found->similarity);
    put_summary(put_object(root, "summary"), classic ? classic->summary : found->summary);
    if (classic) {
        put_bool(root, "a_valid", classic->valid[SIDE_A]);
        put_bool(root, "b_valid", classic->valid[SIDE_B]);
    }
    put_findings(root, found);
    report_printer print = classic          ? diff_print_classic
                           : view->unfolded ? diff_print_unfolded
                                            : diff_print_folded;
    return report_new(out, "diff", doc_finish(&doc), print, outcome);
}
