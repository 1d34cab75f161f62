#include "command.h"
#include "page_flag.h"
#include <onnxprobe/eval.h>

static const cli_flag data_flags[] = {
    {"data", "PATH",
     "a folder of class folders or of images, a list of images with their labels, or arrays whose "
     "first axis counts the samples; for a language model, a .txt file or an array of token ids"},
    {"labels", "FILE",
     "a list of files and labels, or a label for each sample, as text, JSON or an array; for "
     "boxes, COCO's JSON or a folder of YOLO's text files"},
    {"classes", "FILE",
     "the model's classes or characters, one a line or as JSON (default: labels that are names are "
     "sorted)"},
    {"label-offset", "N", "added to every label: -1 for labels from 1, 1 for a background class"},
    {"input", "NAME=PATH", "an input that is the same for every sample; repeatable", 'i'},
    {"shape", "NAME=1,3,224,224", "the shape of the image input, where the model leaves it open"},
    {"dim", "NAME=SIZE", "the size of one of its symbolic dimensions; repeatable"},
    {0},
};

static const cli_flag flags[] = {
    {"against", "REF.onnx", "the reference (default: MODEL on the float64 simulator)"},
    {"max-drop", "PERCENT",
     "how many points top-1 or mAP may drop; without labels, the share of samples, boxes or mask "
     "that may differ "
     "(default: 1%)"},
    {"task", "classes|values|detect|segment|ctc|text",
     "compare the top class, all values, boxes, masks, strings or predicted tokens (default: by "
     "the outputs)"},
    {"max-error", "PERCENT",
     "for values, the relative error allowed in a sample and in a channel (default: 1%)"},
    {"output", "NAME", "compare only this output"},
    {"batch", "N", "samples in each run, where the model leaves that open"},
    CLI_HTML_FLAG,
    {0},
};

static const cli_flag task_flags[] = {
    {"head", "yolov5|yolov8|detr|detr-sigmoid|scores|rows",
     "how a detector's outputs are read (default: by their shapes and values)"},
    {"min-score", "SCORE", "the score from which a box counts as a detection (default: 0.25)"},
    {"categories", "ids|order",
     "whether the model's classes are COCO's category ids, or count the categories in order"},
    {"blank", "N", "CTC's blank class (default: the first or the last, whichever wins more often)"},
    {0},
};

static const cli_flag text_flags[] = {
    {"max-kl", "X", "the mean KL divergence that is allowed, in nats (default: 0.01)"},
    {"context", "N",
     "the tokens in each window of the text (default: 512, or what the model takes)"},
    CLI_PORT_FLAGS,
    {0},
};

static const cli_example examples[] = {
    {"Does the int8 model keep its accuracy on ImageNet?",
     "eval int8.onnx --against float.onnx --data val/ --preset imagenet"},
    {"Hold the runtime against the simulator, on a list of images and labels",
     "eval model.onnx --data test.csv --mean 0.5 --std 0.5"},
    {"Use arrays, and allow half a point",
     "eval model.onnx --data images.npy --labels labels.npy --max-drop 0.5%"},
    {"Compare a detector's boxes, and draw the worst images",
     "eval fp16.onnx --against fp32.onnx --data photos/ --letterbox --html boxes.html"},
    {"Measure its mAP",
     "eval int8.onnx --against fp32.onnx --data val/ --labels instances.json --letterbox"},
    {"What do 4-bit weights cost a language model?",
     "eval int4/model.onnx --against fp32/model.onnx --data wiki.txt --max-kl 0.1"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    oxp_status status = page_flag_want_pictures(call);
    return status ? status : cli_run_on_model(out, call, oxp_eval);
}

const cli_command cmd_eval = {
    .name = "eval",
    .summary = "Tell whether accuracy holds on a data set",
    .usage = "MODEL --data PATH [--labels FILE] [--against REF.onnx] [--max-drop 1%]",
    .description =
        "Runs MODEL and a reference over a data set, and compares them by the measure of their "
        "task: top-1 and top-5 for a classifier, boxes and mAP for a detector, IoU for masks, "
        "strings for a CTC recogniser, KL divergence for a language model, and the values of each "
        "channel for any other. It names the "
        "samples that differ. The exit status is 1 when more is lost than --max-drop allows, and 2 "
        "when what was seen does not decide.\n",
    .operands = 1,
    .groups = {{"Data", data_flags},
               {"Options", flags},
               {"Boxes and strings", task_flags},
               {"Language models", text_flags},
               CLI_IMAGE_GROUP,
               CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
