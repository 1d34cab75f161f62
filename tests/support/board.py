"""A stand-in for a board's runtime, made of ONNX Runtime and some chosen flaws.

As a command: board.py MODEL INPUTS OUTPUTS [KEY=VALUE]...; it is an adapter too. The options:

    log=FILE        adds a line to FILE at each run
    wrong=A,B       these nodes' results are 1% too large
    fused=A,B,...   the same for the last of these, if all are there and none before it is an output
    greedy=A,B      the same even where they are outputs
    exposed=A       A's result is wrong only when it is an output
    refuse=OP       refuses this operator
    static=1        refuses sizes that are not fixed
    shows=N         gives only the first N outputs; most=N fails on more than N
    flat=1          gives vectors of float32, as a raw dump does
"""

import sys

import numpy as np
import onnx
import onnxruntime


def spoil(graph, name):
    at, node = next((at, node) for at, node in enumerate(graph.node) if node.name == name)
    result, node.output[0] = node.output[0], f"{name}:right"
    graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1.01), f"{name}:factor"))
    scale = onnx.helper.make_node("Mul", [f"{name}:right", f"{name}:factor"], [result])
    graph.node.insert(at + 1, scale)


def spoiled_nodes(graph, options):
    results = {node.name: node.output[0] for node in graph.node}
    outputs = {output.name for output in graph.output}
    names = [name for name in options.get("wrong", "").split(",") if name in results]
    for key in ("fused", "greedy"):
        chain = options.get(key, "-").split(",")
        if all(name in results for name in chain) and (
            key == "greedy" or not any(results[name] in outputs for name in chain[:-1])
        ):
            names.append(chain[-1])
    if results.get(options.get("exposed")) in outputs:
        names.append(options["exposed"])
    return names


def load(path, options):
    if "log" in options:
        with open(options["log"], "a") as log:
            print(path, file=log)
    model = onnx.load(path)
    graph = model.graph
    operators = {node.op_type for node in graph.node}
    if options.get("refuse") in operators:
        raise RuntimeError(f"no kernel for {options['refuse']}")
    sizes = [size for port in graph.input for size in port.type.tensor_type.shape.dim]
    if "static" in options and not all(size.HasField("dim_value") for size in sizes):
        raise RuntimeError("sizes must be fixed")
    if len(graph.output) > int(options.get("most", 10**9)):
        raise RuntimeError("too many outputs")
    onnx.checker.check_model(model)
    for name in spoiled_nodes(graph, options):
        spoil(graph, name)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    names = [output.name for output in graph.output][: int(options.get("shows", 10**9))]

    def run(inputs):
        results = session.run(names, inputs)
        if "flat" in options:
            results = [result.astype(np.float32).ravel() for result in results]
        return dict(zip(names, results, strict=True))

    return run


if __name__ == "__main__":
    model_path, inputs_path, outputs_path, *words = sys.argv[1:]
    run_model = load(model_path, dict(word.split("=") for word in words))
    np.savez(outputs_path, **run_model(dict(np.load(inputs_path))))
