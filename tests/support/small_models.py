"""Models of a few nodes, each named after its result."""

from support.helpers import make_model, node, parse_model


def graph(text, weights=None, shape=(4, 16), opset=20):
    """From lines of "result = Operator inputs", as x to y. A node is named after its result."""
    nodes = []
    for line in text.split(";"):
        result, _, op_type, *words = line.split()
        attributes = {w.split("=")[0]: eval(w.split("=")[1]) for w in words if "=" in w}
        nodes.append(
            node(op_type, [w for w in words if "=" not in w], result, result, **attributes)
        )
    return make_model(nodes, {"x": list(shape)}, {"y": None}, weights, opset)


def named(text, weights=None):
    model = parse_model(text, weights)
    for each in model.graph.node:
        each.name = each.output[0]
    return model
