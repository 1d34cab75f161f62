#include "command.h"
#include <onnxprobe/decode.h>

static const cli_flag flags[] = {
    {"against", "REF", "the original decoder, or its folder; both sides get its tokens"},
    {"steps", "N", "the tokens to generate after the prompt (default: 16)"},
    {"input", "NAME=PATH",
     "Whisper's features, or an input that is the same in every call; repeatable", 'i'},
    {"dim", "NAME=SIZE", "the size of a symbolic dimension of the cache; repeatable"},
    {"seed", "N", "for the tokens that are drawn (default: 0)"},
    {"max-memory", "SIZE", "run a few layers at a time, to peak below SIZE, such as 1G"},
    CLI_HTML_FLAG,
    {0},
};

static const cli_example examples[] = {
    {"Does this decoder generate rightly?", "decode model.onnx --text 'The capital of France is'"},
    {"Did quantising break it, and which tokens does it cost?", "decode int4/ --against fp32/"},
    {"Test an encoder with its decoders, as Optimum writes them", "decode flan-t5-small/"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return oxp_decode_path(out, call->operands[0], call->options);
}

const cli_command cmd_decode = {
    .name = "decode",
    .summary = "Tell whether a language model generates rightly",
    .usage = "MODEL|FOLDER [--against REF] [--text TEXT | --tokens 1,2,3] [--steps N]",
    .description =
        "Runs a prefill and many steps, and tests what must hold for every decoder: steps on the "
        "KV "
        "cache equal one pass, a padded row equals that row alone, a row does not depend on its "
        "batch, and all that still holds past each window. It needs no reference.\n"
        "Exit status: 0 when they hold, 1 when one is broken, 2 when one is undecided.\n",
    .operands = 1,
    .groups = {{"Options", flags}, CLI_TEXT_GROUP, CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
