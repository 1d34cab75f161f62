#include "command.h"

oxp_status cli_run_on_model(oxp_report **out, const cli_call *call, cli_model_job job)
{
    oxp_model *model;
    oxp_status status = oxp_model_load(&model, call->operands[0], call->options);
    if (!status)
        status = job(out, model, call->options);
    oxp_model_free(model);
    return status;
}
