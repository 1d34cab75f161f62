/* The flags that several commands share. */
#include "command.h"

const cli_flag cli_input_flags[] = {
    {"input", "[NAME=]PATH",
     "input tensors: .npz, .npy, .pb, .safetensors, Polygraphy .json, an image, a raw .bin or a "
     "folder; repeatable; what is not given is generated",
     'i'},
    {"shape", "NAME=1,3,224,224", "the shape of a generated input; repeatable"},
    {"dim", "NAME=SIZE", "the size of a symbolic dimension, such as batch=4; repeatable"},
    {"range", "NAME=LO:HI", "the range of a generated input's values; repeatable"},
    {"seed", "N", "the seed for generated inputs"},
    {0},
};

const cli_flag cli_engine_flags[] = {
    {"engine", "ort|sim", "what runs the model: ONNX Runtime (default) or the float64 simulator"},
    {"ort-level", "none|basic|extended|all", "ONNX Runtime's optimisation level (default: all)"},
    {"ort-provider", "NAME", "ONNX Runtime's execution provider (default: the CPU)"},
    {"ort-library", "PATH", "the libonnxruntime to load; also ONNXPROBE_ORT_LIBRARY"},
    {"device", "cpu|cuda", "what runs the simulator's products; cuda:1 is the second GPU"},
    {"threads", "N", "how many threads compute (default: one for each CPU)"},
    {"timeout", "SECONDS", "give up when the runtime takes longer over one request"},
    {0},
};

const cli_flag cli_common_flags[] = {
    {"json", NULL, "print one JSON object in place of the text", .local = true},
    {"help", NULL, "show this help", 'h', .local = true},
    {0},
};
