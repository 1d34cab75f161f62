/* The flags that several commands share. */
#include "command.h"

const cli_flag cli_input_flags[] = {
    {"input", "[NAME=]PATH",
     "input tensors: .npz, .npy, .pb, .safetensors, Polygraphy .json, an image, a raw .bin, "
     "numbers as text, a folder, or - for standard input; repeatable; what is not given is "
     "generated",
     'i'},
    {"shape", "NAME=1,3,224,224", "the shape of a generated input; repeatable"},
    {"dim", "NAME=SIZE", "the size of a symbolic dimension, such as batch=4; repeatable"},
    {"range", "NAME=LO:HI", "the range of a generated input's values; repeatable"},
    {"seed", "N", "the seed for generated inputs"},
    {0},
};

const cli_flag cli_text_flags[] = {
    {"text", "TEXT", "a text as the input, or as a decoder's prompt; needs the package tokenizers"},
    {"tokens", "1,2,3", "the same, as the ids of its tokens"},
    CLI_PORT_FLAGS,
    {0},
};

const cli_flag cli_image_flags[] = {
    {"preset", "imagenet", "torchvision's resize, centre crop, mean and deviation for ImageNet"},
    {"resize", "SIDE",
     "resize the shorter side to SIDE, both to HEIGHTxWIDTH, or `none`, and crop the centre "
     "(default: stretch to the model's size)"},
    {"crop", "SIDE",
     "crop the centre to SIDE or HEIGHTxWIDTH; without --resize, after scaling to just cover it"},
    {"letterbox", NULL, "keep the whole image and its proportions, and pad it with grey"},
    {"letterbox-grey", "N", "that grey, from 0 to 255 (default: 114)"},
    {"interpolation", "bilinear|bicubic|lanczos|box|nearest|opencv-linear|opencv-area",
     "as in Pillow, or in OpenCV (default: bilinear)"},
    {"pixel-range", "BLACK:WHITE",
     "the pixels' values before the mean is taken off (default: 0:1; for integers, 0:255)"},
    {"mean", "R,G,B", "subtracted from each channel, in the model's order"},
    {"std", "R,G,B", "what each channel is then divided by"},
    {"bgr", NULL, "put blue first"},
    {"layout", "nchw|nhwc|reshaped",
     "where the channels are (default: by the input's shape); reshaped: the other layout's "
     "elements, not transposed"},
    {0},
};

const cli_flag cli_engine_flags[] = {
    {"engine", "ort|sim|openvino|opencv|mnn|ncnn",
     "what runs the model: ONNX Runtime (default), the float64 simulator or another runtime; also "
     "openvino:DEVICE, python:FILE.py for your own adapter, or 'command:./run.sh {model} {inputs} "
     "{outputs}'"},
    {"engine-option", "KEY=VALUE", "an option of such another runtime; repeatable"},
    {"python", "PATH", "the Python that has that runtime (default: the one that has onnxprobe)"},
    {"ort-level", "none|basic|extended|all", "ONNX Runtime's optimisation level (default: all)"},
    {"ort-config", "KEY=VALUE", "a config entry for ONNX Runtime's sessions; repeatable"},
    {"ort-provider", "NAME", "ONNX Runtime's execution provider (default: the CPU)"},
    {"ort-plugin", "LIBRARY", "an execution provider that comes as a plugin"},
    {"ort-custom-ops", "LIBRARY", "custom operators for ONNX Runtime; repeatable"},
    {"ort-library", "PATH", "the libonnxruntime to load; also ONNXPROBE_ORT_LIBRARY"},
    {"device", "cpu|cuda", "where the simulator computes; cuda:1 is the second GPU"},
    {"threads", "N", "how many threads compute (default: one for each CPU)"},
    {"timeout", "SECONDS", "give up when the runtime takes longer over one request"},
    {0},
};

const cli_flag cli_common_flags[] = {
    {"json", NULL, "print one JSON object in place of the text", .local = true},
    {"help", NULL, "show this help", 'h', .local = true},
    {0},
};
