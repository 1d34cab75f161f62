/* The simulator as an engine. */
#include "engine/backend.h"
#include "sim/device/device.h"
#include "sim/sim.h"

typedef struct sim_engine {
    engine common;
    simulator *sim;
} sim_engine;

static oxp_status open_simulator(engine *e)
{
    sim_options options = {
        .threads = e->options.threads,
        .seed = e->options.seed,
        .watcher = e->options.watcher,
        .device = e->options.device,
    };
    OXP_TRY(sim_new(&((sim_engine *)e)->sim, &options));
    e->name = sim_name(((sim_engine *)e)->sim);
    e->device = sim_device(((sim_engine *)e)->sim);
    return OXP_OK;
}

static void close_simulator(engine *e)
{
    simulator *sim = ((sim_engine *)e)->sim;
    if (sim)
        sim_free(sim);
}

/* The sink is called in the middle of the run, and its time is not the simulator's. */
typedef struct timed_sink {
    tensor_sink inner;
    double seconds;
} timed_sink;

static oxp_status take_timed(void *context, const oxp_value *value, const oxp_tensor *tensor)
{
    timed_sink *sink = context;
    double start = clock_seconds();
    oxp_status status = sink->inner.take(sink->inner.context, value, tensor);
    sink->seconds += clock_seconds() - start;
    return status;
}

static oxp_status run_simulator(engine_plan *plan, const frame *inputs, tensor_sink sink)
{
    const engine_request *request = &plan->request;
    timed_sink timed = {.inner = sink};
    simulator *sim = ((sim_engine *)plan->engine)->sim;
    sink = (tensor_sink){take_timed, &timed};
    double start = clock_seconds();
    oxp_status status = request->leaves_on_device
                            ? sim_run_in_place(sim, &request->window, inputs, request->wanted,
                                               request->wanted_count, sink)
                            : sim_run_window(sim, &request->window, inputs, request->wanted,
                                             request->wanted_count, sink, NULL);
    if (sim_device(sim))
        device_trim(sim_device(sim));
    plan->seconds = clock_seconds() - start - timed.seconds;
    return status;
}

const engine_backend sim_backend = {
    .name = "sim",
    .can = {.runs_unoptimised = true, .shows_inner = true},
    .engine_size = sizeof(sim_engine),
    .plan_size = sizeof(engine_plan),
    .open = open_simulator,
    .close = close_simulator,
    .run = run_simulator,
};
