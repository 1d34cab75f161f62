#include "command.h"
#include <onnxprobe/fix.h>

static const cli_flag flags[] = {
    {"output", "OUT", "the file to write; it may be MODEL itself", 'o'},
    {"against", "REF", "the original model, or a framework's saved outputs"},
    {"max-error", "PERCENT", "the relative error that 16-bit nodes may leave (default: 1%)"},
    {"arithmetic", "SPEC", "how the runtime computes, as in check"},
    {"interface", "strict|loose", "how changed inputs and outputs count, as in check"},
    {"samples", "N", "how many generated inputs each check tries"},
    {"search-time", "SECONDS", "how long each check searches for cures (default: 10)"},
    {"external-data", "FILE", "keep the weights in FILE, beside OUT"},
    CLI_HTML_FLAG,
    {0},
};

static const cli_flag data_flags[] = {
    {"data", "PATH", "a data set, as `eval` reads it, on which accuracy must hold"},
    {"max-drop", "PERCENT", "the loss of accuracy that is allowed (default: 1%)"},
    {"max-kl", "X", "for a text, the mean KL divergence that is allowed (default: 0.01)"},
    {"context", "N", "for a text, the tokens in each window"},
    {"labels", "FILE", "its labels"},
    {"classes", "FILE", "the names of its classes"},
    {"label-offset", "N", "added to each label"},
    {"task", "TASK", "what the model does, as in eval"},
    {"batch", "N", "samples in each run"},
    {0},
};

static const cli_example examples[] = {
    {"Cure what a conversion broke", "fix converted.onnx -o fixed.onnx --against original.onnx"},
    {"Spell the model so that OpenVINO gets it right",
     "fix model.onnx -o fixed.onnx --engine openvino"},
    {"Return int8 layers to float until accuracy holds",
     "fix int8.onnx -o fixed.onnx --against float.onnx --data val/ --preset imagenet"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return cli_run_on_model(out, call, oxp_fix);
}

const cli_command cmd_fix = {
    .name = "fix",
    .summary = "Write the cured model",
    .usage = "MODEL -o OUT [--against REF] [--data PATH] [--max-drop 1%] [--engine E]",
    .description =
        "Checks MODEL, cures what it finds, and checks again, until the model is right or nothing "
        "helps. It changes as little as it can, and lists each change.\n"
        "Exit status: 0 when OUT was written, 1 when a fault remains and it was not.\n",
    .operands = 1,
    .groups = {{"Options", flags}, {"A data set", data_flags}, CLI_INPUT_GROUP, CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
