#include "command.h"
#include <onnxprobe/plot.h>

static const cli_flag flags[] = {
    {"output", "OUT", "the picture: .svg, .png or .dot (default: DOT on standard output)", 'o'},
    {"format", "dot|svg|png", "the format, where the name of OUT does not tell it"},
    {"around", "SEL", "only the neighbourhood of these nodes, such as name=Conv_12; repeatable"},
    {"radius", "N", "how many steps before and after them (default: 3)"},
    {"depth", "N", "fold each name scope at depth N into one box (default: whatever fits)"},
    {"unfold", NULL, "fold nothing"},
    {"no-run", NULL, "do not run the model for the shapes that its file does not declare"},
    {0},
};

static const cli_example examples[] = {
    {"See the whole model", "plot model.onnx -o graph.svg"},
    {"See what is around a culprit", "plot model.onnx -o culprit.png --around name=MaxPool_4"},
    {"One block, node by node",
     "plot model.onnx -o block.svg --around 'name=/layer1/*' --radius 0"},
    {0},
};

static oxp_status run(oxp_report **out, cli_call *call)
{
    return cli_run_on_model(out, call, oxp_plot);
}

const cli_command cmd_plot = {
    .name = "plot",
    .summary = "Draw the graph, or the part of it around some nodes",
    .usage = "MODEL -o graph.svg|.png|.dot [--around SEL]",
    .description =
        "Draws each node with its name, operator, attributes and weights, and each edge with its "
        "shape. A large graph is folded by name scope or by PyTorch module, with one block left "
        "open. Where the file declares no shapes, the model is run for them.\n"
        "SVG and PNG need Graphviz; DOT does not.\n",
    .operands = 1,
    .groups = {{"Options", flags}, CLI_INPUT_GROUP, CLI_ENGINE_GROUP},
    .examples = examples,
    .run = run,
};
