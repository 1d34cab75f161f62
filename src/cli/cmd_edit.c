#include "command.h"
#include <onnxprobe/edit.h>

static const cli_flag flags[] = {
    {"output", "OUT", "the file to write; it may be MODEL itself", 'o'},
    {"allow-unknown-ops", NULL, "write operators and attributes that the standard lacks"},
    {"external-data", "FILE", "keep the weights in FILE, beside OUT"},
    {0},
};

static const cli_flag node_steps[] = {
    {"select", "SEL", "choose the nodes for the steps after it; see `onnxprobe help inspect`"},
    {"set-op", "[DOMAIN::]TYPE", "change the operator; the attributes stay"},
    {"set", "ATTR=VALUE", "set an attribute: 1, 0.5, linear, 3,3, or a file for a tensor"},
    {"unset", "ATTR", "remove an attribute"},
    {"set-input", "INDEX=TENSOR", "make an input read another tensor; INDEX= omits it"},
    {"remove", NULL, "remove the node; what read its output reads its input"},
    {"insert-after", "TYPE", "put a new node after it, and select that"},
    {"replace-with", "PART.onnx", "put another model's nodes in its place, and select those"},
    {"lower", NULL, "turn AdaptiveAveragePool and a vendor's Upsample into standard operators"},
    {"take-branch", "then|else", "put that branch of an If in its place, and select its nodes"},
    {0},
};

static const cli_flag tensor_steps[] = {
    {"rename", "OLD=NEW", "rename a tensor"},
    {"rewire", "OLD=NEW", "make every node that reads one tensor read another"},
    {"add-output", "TENSOR", "make a tensor an output of the model"},
    {"drop-output", "TENSOR", "stop a tensor being an output"},
    {"set-weight", "NAME=FILE", "replace a weight, add one, or freeze an input"},
    {"set-shape", "NAME=1,3,H,W", "declare a shape; for an input, the outputs' shapes follow"},
    {"prune", NULL, "remove the nodes and weights that no output needs"},
    {0},
};

static const cli_flag verify_flags[] = {
    {"verify", NULL, "compare the result with MODEL, and write nothing if they differ"},
    {"verify-against", "REF", "the same against another model, or a framework's saved outputs"},
    {"samples", "N", "verify on N generated inputs"},
    {"atol", "X", "verify with a fixed absolute tolerance"},
    {"rtol", "X", "verify with a fixed relative tolerance"},
    {"decimal", "N", "verify to N decimals"},
    {"allow-unchecked", NULL, "write even if some nodes could not be checked"},
    {0},
};

static const cli_example examples[] = {
    {"Change an attribute", "edit in.onnx -o out.onnx --select op=MaxPool --set ceil_mode=1"},
    {"Remove the Dropout nodes, and prove that nothing changed",
     "edit in.onnx -o out.onnx --select op=Dropout --remove --prune --verify"},
    {"Write a vendor's operator, and verify it against PyTorch's outputs",
     "edit in.onnx -o out.onnx --allow-unknown-ops -i in.npz --verify-against torch_out.npz "
     "--select 'name~AveragePool' --set-op AdaptiveAveragePool --set output_size=6,6"},
    {"Turn such pools into standard operators", "edit in.onnx -o out.onnx --lower --verify"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return cli_run_on_model(out, call, oxp_edit);
}

const cli_command cmd_edit = {
    .name = "edit",
    .summary = "Change nodes and tensors, and verify the result",
    .usage = "MODEL -o OUT STEP...",
    .description =
        "Applies the steps in the order given, validates the nodes that they touched, puts the "
        "declared shapes right, and writes OUT whole or not at all. All else is kept byte for "
        "byte. index= always counts as in MODEL.\n",
    .operands = 1,
    .groups = {{"Options", flags},
               {"Steps on the selected nodes", node_steps, .steps = true},
               {"Steps on tensors", tensor_steps, .steps = true},
               {"Verifying", verify_flags},
               CLI_INPUT_GROUP,
               CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
