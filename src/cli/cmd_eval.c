#include "command.h"
#include <onnxprobe/eval.h>

static const cli_flag data_flags[] = {
    {"data", "PATH",
     "a folder of class folders or of images, a list of images with their labels, or arrays whose "
     "first axis counts the samples"},
    {"labels", "FILE",
     "a list of files and labels, or a label for each sample, as text or an array"},
    {"classes", "FILE",
     "the model's classes in its order, one a line (default: labels that are names are sorted)"},
    {"label-offset", "N", "added to every label: -1 for labels from 1, 1 for a background class"},
    {"input", "NAME=PATH", "an input that is the same for every sample; repeatable", 'i'},
    {"shape", "NAME=1,3,224,224", "the shape of the image input, where the model leaves it open"},
    {"dim", "NAME=SIZE", "the size of one of its symbolic dimensions; repeatable"},
    {0},
};

static const cli_flag flags[] = {
    {"against", "REF.onnx", "the reference (default: MODEL on the float64 simulator)"},
    {"max-drop", "PERCENT",
     "how many points top-1 may drop; without labels, the share of samples that may disagree "
     "(default: 1%)"},
    {"task", "classes|values", "compare the top class, or all values (default: by the outputs)"},
    {"max-error", "PERCENT",
     "for values, the relative error at which a sample disagrees (default: 1%)"},
    {"output", "NAME", "compare only this output"},
    {"batch", "N", "samples in each run, where the model leaves that open"},
    CLI_HTML_FLAG,
    {0},
};

static const cli_example examples[] = {
    {"Does the int8 model keep its accuracy on ImageNet?",
     "eval int8.onnx --against float.onnx --data val/ --preset imagenet"},
    {"Hold the runtime against the simulator, on a list of images and labels",
     "eval model.onnx --data test.csv --mean 0.5 --std 0.5"},
    {"Use arrays, and allow half a point",
     "eval model.onnx --data images.npy --labels labels.npy --max-drop 0.5%"},
    {"Compare a detector's outputs, without labels",
     "eval fp16.onnx --against fp32.onnx --data photos/ --letterbox"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return cli_run_on_model(out, call, oxp_eval);
}

const cli_command cmd_eval = {
    .name = "eval",
    .summary = "Tell whether accuracy holds on a data set",
    .usage = "MODEL --data PATH [--labels FILE] [--against REF.onnx] [--max-drop 1%]",
    .description =
        "Runs MODEL and a reference over a data set, and reports top-1 and top-5 for both, their "
        "difference with a confidence interval, and the samples that flipped. Without labels, or "
        "for a model that is no classifier, it reports how often they agree and how far apart they "
        "are. The exit status is 1 when top-1 drops by more than --max-drop.\n",
    .operands = 1,
    .groups = {{"Data", data_flags}, {"Options", flags}, CLI_IMAGE_GROUP, CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
