#include "command.h"
#include "page_flag.h"
#include <onnxprobe/check.h>
#include <onnxprobe/model.h>

static const cli_flag flags[] = {
    {"against", "REF",
     "also check the file against another model, or against a framework's saved outputs"},
    {"recording", "DUMP",
     "tensors dumped from any other runtime or chip, in place of ONNX Runtime: "
     ".npz, Polygraphy .json, or a folder of .npy or raw files"},
    {"arithmetic", "SPEC",
     "how the runtime, recording or framework computes: float32 (infer nothing), tf32, float16, "
     "bfloat16 or int8, then any of weights=TYPE, sums=TYPE, functions=ERROR, with commas between"},
    {"scales", "FILE",
     "the scales and zero points of a recording that holds integers: a QDQ model, or JSON by name"},
    {"reproducer", "DIR",
     "write the smallest model that still fails, with its inputs and right outputs"},
    {"samples", "N", "check N generated inputs, with other sizes for the symbolic dimensions"},
    {"interface", "strict|loose",
     "strict: any change of the inputs or outputs is a fault; loose: not even another shape with "
     "the same elements is"},
    {"allow-unchecked", NULL,
     "exit 0 when no fault was found, though some nodes could not be checked"},
    {"search-time", "SECONDS", "for trying cures and ranking layers (default: 10)"},
    {"max-memory", "SIZE",
     "keep tensors on disk and work in windows, to peak below SIZE, such as 1G"},
    CLI_HTML_FLAG,
    {0},
};

static const cli_flag tolerance_flags[] = {
    {"atol", "X", "an absolute tolerance, as in numpy.allclose (default with --rtol: 1e-8)"},
    {"rtol", "X", "a relative tolerance, as in numpy.allclose (default with --atol: 1e-5)"},
    {"decimal", "N", "N decimals, as in numpy.testing.assert_almost_equal"},
    {0},
};

static const cli_example examples[] = {
    {"Does ONNX Runtime compute what the file says?", "check model.onnx"},
    {"And does the file compute what PyTorch did?",
     "check model.onnx -i inputs.npz --against torch_out.npz"},
    {"Did simplifying or quantising break it?", "check model_int8.onnx --against model.onnx"},
    {"Which layer does a chip get wrong?", "check model.onnx -i inputs.npz --recording dump/"},
    {"See where the error starts", "check model.onnx --html report.html"},
    {"Try other sizes, and keep a failure for a bug report",
     "check model.onnx --samples 8 --reproducer bug/"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    oxp_status status = page_flag_want_pictures(call);
    if (!status)
        status = oxp_options_add(call->options, "partial-report", NULL);
    return status ? status : cli_run_on_model(out, call, oxp_check);
}

const cli_command cmd_check = {
    .name = "check",
    .summary = "Tell whether a model is right, and if not, which node is wrong and why",
    .usage = "MODEL [--against REF] [--recording DUMP] [--reproducer DIR]",
    .description =
        "Runs MODEL on ONNX Runtime, and replays each node alone on a float64 simulator. Each "
        "element may differ by what rounding explains, so there is no tolerance to tune. Then "
        "it judges the optimised run that you would deploy.\n"
        "Exit status: 0 for a match, 1 for a mismatch, 2 when nodes were left unchecked or the "
        "check could not be done.\n",
    .operands = 1,
    .groups = {{"Options", flags},
               {"Fixed tolerance, under which the outputs alone decide", tolerance_flags},
               CLI_INPUT_GROUP,
               CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
