#include "decode/exact.h"

#include "check/precision/ranges.h"
#include "check/precision/restore.h"

static oxp_status note_running(void *context, bool *done, oxp_tensor **outputs,
                               const oxp_node *node, const frame *scope)
{
    (void)outputs, (void)scope;
    *done = false;
    ((exact_decoder *)context)->running = node;
    return OXP_OK;
}

static oxp_status run(void *context, decoder_call *call)
{
    exact_decoder *exact = context;
    const oxp_graph *graph = call->file->model->graph;
    window whole = window_of_graph(graph);
    OXP_TRY(sim_run_window(exact->sim, &whole, &call->inputs, graph->outputs.items,
                           graph->outputs.count, frame_sink(&call->outputs),
                           &(sim_hooks){.stand_in = note_running, .context = exact}));
    exact->running = NULL;
    return OXP_OK;
}

decoder_runner exact_runner(exact_decoder *exact)
{
    exact->running = NULL;
    return (decoder_runner){run, exact};
}

oxp_status decoder_is_lowered(bool *out, const decoder_files *files)
{
    *out = false;
    for (int role = 0; role < FILE_ROLES; role++) {
        referee r = {0};
        oxp_status status =
            files->of[role] ? referee_init(&r, files->of[role]->model, NULL, NULL) : OXP_OK;
        *out |= !status && files->of[role] && model_is_lowered(&r.roles);
        referee_free(&r);
        OXP_TRY(status);
    }
    return OXP_OK;
}

static oxp_value *copy_of(const unrounded_model *u, oxp_value *port)
{
    const value_list *outputs = &u->file->graph->outputs;
    for (size_t i = 0; port && i < outputs->count; i++)
        if (outputs->items[i] == port)
            return u->model->graph->outputs.items[i];
    return port ? u->values[port->id].copy : NULL;
}

static oxp_status copy_file(exact_decoder *out, file_role role, const decoder_ports *file)
{
    arena *memory = &out->copies.memory;
    unrounded_model *u;
    OXP_TRY(referee_init(&out->referees[role], file->model, out->sim, NULL));
    OXP_TRY(unrounded_build(&out->unrounded[role], &out->owner, &out->referees[role], &(frame){0}));
    OXP_TRY(weights_widen(u = out->unrounded[role]));
    OXP_TRY(ranges_guess(u));
    decoder_ports *copy = out->copies.of[role] = arena_copy(memory, file, sizeof *file);
    if (!copy)
        return error_memory();
    copy->model = u->model;
    for (int port = 0; port < PORT_ROLES; port++)
        copy->of[port] = copy_of(u, file->of[port]);
    copy->cache.items = NULL;
    copy->cache.count = copy->cache.capacity = 0;
    for (size_t i = 0; i < file->cache.count; i++) {
        cache_link link = file->cache.items[i];
        link.past = copy_of(u, link.past);
        link.present = copy_of(u, link.present);
        OXP_TRY(VEC_PUSH(memory, &copy->cache, link));
    }
    return OXP_OK;
}

oxp_status exact_unrounded(exact_decoder *out, const exact_decoder *exact)
{
    const decoder_files *files = exact->files;
    *out = (exact_decoder){&out->copies, exact->sim, .copies = {.inputs = files->inputs}};
    for (file_role role = FILE_ENCODER; role < FILE_ROLES; role++) {
        if (role == FILE_LATER && files->of[role] == files->of[FILE_FIRST])
            out->copies.of[role] = out->copies.of[FILE_FIRST];
        else if (files->of[role])
            OXP_TRY(copy_file(out, role, files->of[role]));
    }
    return OXP_OK;
}

void *exact_origin(const exact_decoder *exact, const void *node_or_value)
{
    void *origin = NULL;
    for (int role = 0; !origin && role < FILE_ROLES; role++)
        if (exact->unrounded[role])
            origin = pointer_get(&exact->unrounded[role]->origins, node_or_value);
    return origin ? origin : (void *)node_or_value;
}

void exact_free(exact_decoder *exact)
{
    findings_free(&exact->owner);
    for (int role = 0; role < FILE_ROLES; role++)
        referee_free(&exact->referees[role]);
    decoder_files_free(&exact->copies);
}
