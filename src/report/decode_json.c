#include "report/decode_report.h"

#include "report/check_report.h"
#include "report/json.h"

static const char *const property_names[PROPERTY_KINDS] = {"cache", "padding",   "batch",
                                                           "long",  "reference", "files"};

static void put_properties(json_at root, const decode_findings *found)
{
    static const char *const states[] = {NULL,      "not applicable", "holds",
                                         "limited", "undecided",      "broken"};
    json_at list = put_array(root, "properties");
    for (int kind = 0; kind < PROPERTY_KINDS; kind++) {
        const property_finding *p = &found->properties[kind];
        if (p->state == PROPERTY_ABSENT)
            continue;
        json_at at = put_object(list, NULL);
        put_text(at, "name", property_names[kind]);
        if (p->state == PROPERTY_HOLDS || p->state == PROPERTY_BROKEN)
            put_bool(at, "holds", p->state == PROPERTY_HOLDS);
        else
            put_null(at, "holds");
        put_text(at, "state", states[p->state]);
        put_text(at, "detail", p->detail);
        put_number(at, "difference", p->difference);
        if (p->state == PROPERTY_BROKEN)
            put_int(at, "step", p->step);
        if (p->state == PROPERTY_UNDECIDED && found->found.verdict == VERDICT_INCOMPLETE)
            put_printf(root, "error", "%s: %s", property_names[kind], p->detail);
    }
}

static void put_spelling(json_at at, const char *key, str text)
{
    if (text.data)
        put_name(at, key, text);
    else
        put_null(at, key);
}

static void put_tokens(json_at root, const char *key, const token_list *ids, str text)
{
    if (!ids->count) {
        put_null(root, key);
        return;
    }
    json_at at = put_object(root, key), list = put_array(at, "tokens");
    for (size_t i = 0; i < ids->count; i++)
        put_int(list, NULL, ids->items[i]);
    put_spelling(at, "text", text);
}

static void put_steps(json_at root, const decode_findings *found, const decode_texts *texts)
{
    static const char *const flips[] = {NULL, "tie", "quantisation", "fault", "undecided"};
    json_at list = put_array(root, "steps");
    for (size_t i = 0; i < found->steps.count; i++) {
        const step_finding *step = &found->steps.items[i];
        json_at at = put_object(list, NULL);
        put_int(at, "step", (int64_t)i);
        put_int(at, "token", step->token);
        put_spelling(at, "text", texts->choices[i][0]);
        put_measure(at, "cache_difference", step->cache_difference);
        if (step->reference_token < 0)
            continue;
        put_int(at, "reference_token", step->reference_token);
        put_spelling(at, "reference_text", texts->choices[i][1]);
        put_measure(at, "difference", step->difference);
        put_measure(at, "kl", step->divergence);
        put_measure(at, "margin", step->margin);
        put_text(at, "flip", flips[step->flip]);
    }
}

static void put_places(json_at root, const decode_findings *found)
{
    for (size_t i = 0; i < found->found.culprits.count; i++) {
        json_at at = {root.doc, json_array_get(json_object_get(root.value, "culprits"), i)};
        const culprit_place *place = pointer_get(&found->place_of, found->found.culprits.items[i]);
        put_text(at, "property", property_names[place->property]);
        put_int(at, "step", place->step);
        put_text(at, "file", place->file);
    }
}

oxp_status decode_report(oxp_report **out, const char *path, const decode_findings *found,
                         const decode_texts *texts, const engine *runtime)
{
    OXP_TRY(check_report(out, &found->found, runtime, false));
    json_doc doc = {(*out)->root};
    json_at root = {&doc, doc.root};
    (*out)->print = decode_print;
    put_text(root, "command", "decode");
    put_text(root, "model", path);
    json_at files = put_array(root, "files");
    for (size_t i = 0; i < found->tested_files.count; i++)
        put_text(files, NULL, found->tested_files.items[i]);
    put_properties(root, found);
    put_places(root, found);
    put_tokens(root, "source", &found->source, texts->source);
    put_tokens(root, "prompt", &found->prompt, texts->prompt);
    put_tokens(root, "generated", &found->generated, texts->generated);
    put_tokens(root, "reference_generated", &found->reference_generated,
               texts->reference_generated);
    put_steps(root, found, texts);
    return doc.failed ? error_memory() : OXP_OK;
}
