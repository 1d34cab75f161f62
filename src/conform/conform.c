/* Choosing the operators, and going through them. */
#include "conform/conform.h"

#include "base/words.h"
#include "conform/recipe.h"
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Plain cases use what exporters write today. Others go on to the opset that brought Attention. */
enum {
    PLAIN_OPSET = 21,
    NEWEST_OPSET = 23,
};

static const recipe *const cookbook[] = {elementwise_recipes, reduction_recipes, movement_recipes,
                                         window_recipes,      sampling_recipes,  layer_recipes};

typedef VEC(case_source) source_list;

static int by_name(const void *a, const void *b)
{
    return strcmp(((const case_source *)a)->op_type, ((const case_source *)b)->op_type);
}

static oxp_status list_sources(source_list *out, arena *memory, case_source common)
{
    for (size_t i = 0; i < COUNT_OF(cookbook); i++) {
        for (common.recipe = cookbook[i]; common.recipe->write; common.recipe++) {
            const char *rest = common.recipe->op_types;
            for (str name; words_next(&name, &rest);) {
                common.op_type = schema_first_row((str){0}, name)->op_type;
                OXP_TRY(VEC_PUSH(memory, out, common));
            }
        }
    }
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_name);
    return OXP_OK;
}

static bool exists_at(const char *op_type, int opset)
{
    const op_row *row = schema_row((str){0}, str_of(op_type), opset);
    return row && !row->deprecated;
}

static bool is_wished(const conform_options *options, const char *op_type)
{
    bool wished = !options->op_types.count;
    for (size_t i = 0; i < options->op_types.count; i++)
        wished |= strcasecmp(options->op_types.items[i], op_type) == 0;
    return wished;
}

static oxp_status review_wish(const source_list *sources, const char *wish, int opset)
{
    const char *nearest = "";
    for (size_t i = 0; i < sources->count; i++) {
        const char *name = sources->items[i].op_type;
        if (strcasecmp(wish, name) == 0)
            return exists_at(name, opset)
                       ? OXP_OK
                       : error_new(OXP_E_ARGUMENT, "--op %s is not in opset %d; raise --opset",
                                   name, opset);
        if (!i ||
            str_distance(str_of(wish), str_of(name)) < str_distance(str_of(wish), str_of(nearest)))
            nearest = name;
    }
    return schema_first_row((str){0}, str_of(wish))
               ? error_new(OXP_E_ARGUMENT,
                           "there are no cases of %s; `check` judges a model that has it", wish)
               : error_new(OXP_E_ARGUMENT, "--op: there is no operator \"%s\"; did you mean %s?",
                           wish, nearest);
}

typedef struct census {
    conform_findings *found;
    const source_list *sources;
    int opset;
    oxp_status error;
} census;

static void note_untried(void *context, const char *domain, const char *op_type)
{
    census *c = context;
    if (!c->error && !domain[0] && exists_at(op_type, c->opset) && c->sources->count &&
        !bsearch(&(case_source){op_type}, c->sources->items, c->sources->count,
                 sizeof *c->sources->items, by_name))
        c->error = VEC_PUSH(&c->found->memory, &c->found->untried, op_type);
}

static oxp_status conform(conform_findings *out, const trial_bench *bench,
                          const conform_options *options)
{
    int opset = options->opset ? options->opset : NEWEST_OPSET;
    arithmetic model = bench_arithmetic(bench);
    dtype grid = model.coarsest ? model.coarsest : model.weights;
    case_source common = {.seed = options->seed,
                          .plain_opset = options->opset ? opset : PLAIN_OPSET,
                          .newest_opset = opset,
                          .grid = dtype_is_float(grid) ? grid : DT_UNKNOWN};
    source_list sources = {0}, chosen = {0};
    OXP_TRY(list_sources(&sources, &out->memory, common));
    for (size_t i = 0; i < options->op_types.count; i++)
        OXP_TRY(review_wish(&sources, options->op_types.items[i], opset));
    census rest = {out, &sources, opset};
    if (!options->op_types.count)
        sim_each_operator(note_untried, &rest);
    OXP_TRY(rest.error);

    for (size_t i = 0; i < sources.count; i++)
        if (is_wished(options, sources.items[i].op_type) &&
            exists_at(sources.items[i].op_type, opset))
            OXP_TRY(VEC_PUSH(&out->memory, &chosen, sources.items[i]));
    for (size_t i = 0; i < chosen.count; i++) {
        operator_findings found = {chosen.items[i].op_type};
        OXP_TRY(monitor_tick(options->watcher, "trying operators", i, chosen.count));
        OXP_TRY(conform_operator(&found, out, bench, &chosen.items[i], options));
        OXP_TRY(VEC_PUSH(&out->memory, &out->operators, found));
    }
    out->arithmetic = bench_arithmetic(bench);
    return OXP_OK;
}

oxp_status conform_runtime(conform_findings *out, const conform_options *options)
{
    *out = (conform_findings){0};
    if (engine_can(options->runtime).whole_model_only)
        return error_new(OXP_E_ARGUMENT, "%s has no {model}, so it cannot run generated ones",
                         engine_name(options->runtime));
    trial_bench bench = {options->runtime, options->declared, NULL, options->watcher, &out->memory};
    OXP_TRY(sim_new(&bench.sim, &(sim_options){.threads = 1}));
    oxp_status status = conform(out, &bench, options);
    sim_free(bench.sim);
    return status;
}
