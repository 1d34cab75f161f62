"""Many unconnected nodes in one model, so that one run of the command judges them all."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from support.helpers import cli, run_ort, save

MICROSOFT = "com.microsoft"


def floats(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def codes(rng, dtype, *shape, limit=None):
    """Integers from the whole range of the type, or no larger than `limit`."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if limit:
        low, high = max(low, -limit), limit
    return rng.integers(low, high, shape, endpoint=True).astype(dtype)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


class Batch:
    """The first input of each node is fed, and the others are weights."""

    def __init__(self, folder, opset, domain=""):
        self.folder, self.opset, self.domain = folder, opset, domain
        self.nodes, self.feeds, self.weights, self.expected = [], {}, {}, {}
        self.types = {}  # of the few outputs that a runtime cannot infer

    def add(self, op_type, inputs, expected=None, outputs=1, **attributes):
        """`outputs` is a count, or a list of whether each is wanted. Returns their names."""
        name = f"{op_type}_{len(self.nodes)}"
        input_names = ["" if x is None else f"{name}_in{k}" for k, x in enumerate(inputs)]
        for k, x in enumerate(inputs):
            if x is not None:
                (self.weights if k else self.feeds)[input_names[k]] = np.asarray(x)
        if expected is not None and not isinstance(expected, (list, tuple)):
            expected = [expected]
        if isinstance(outputs, int):
            outputs = [True] * (len(expected) if expected else outputs)
        names = [f"{name}_out{k}" if wanted else "" for k, wanted in enumerate(outputs)]
        self.expected.update(zip(names, map(np.asarray, expected or []), strict=False))
        attributes.setdefault("domain", self.domain)
        self.nodes.append(helper.make_node(op_type, input_names, names, name, **attributes))
        return names

    def declare(self, name):
        if name in self.types:
            return helper.make_tensor_value_info(name, self.types[name], None)
        return onnx.ValueInfoProto(name=name)

    def expect_reference(self):
        reference = ReferenceEvaluator(self.model())
        with np.errstate(all="ignore"):
            outputs = reference.run(None, self.feeds)
        self.expected = dict(zip(reference.output_names, outputs, strict=True))

    def model(self):
        graph = helper.make_graph(
            self.nodes,
            "batch",
            [
                helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for k, x in self.feeds.items()
            ],
            [self.declare(name) for node in self.nodes for name in node.output if name],
            [numpy_helper.from_array(x, name) for name, x in self.weights.items()],
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def command(self, verb, *arguments, **options):
        model = save(self.folder / "model.onnx", self.model())
        inputs = save(self.folder / "inputs.npz", self.feeds)
        return cli(verb, model, "-i", inputs, *arguments, **options)

    def simulate(self):
        self.command("run", "--engine", "sim", "-o", self.folder / "outputs.npz")
        with np.load(self.folder / "outputs.npz") as outputs:
            return dict(outputs)

    def error(self):
        return self.command("run", "--engine", "sim", status=2).stderr

    def describe(self, name):
        node = next(n for n in self.nodes if name == n.name or name in n.output)
        arrays = [self.feeds.get(x, self.weights.get(x)) for x in node.input]
        inputs = [x if x is None or x.size < 5 else f"{x.dtype}{list(x.shape)}" for x in arrays]
        return (
            f"{name} {inputs} { {a.name: helper.get_attribute_value(a) for a in node.attribute} }"
        )

    def assert_expected(self, tolerance=0.0):
        """The simulator gives each expected value, within an absolute and relative tolerance."""
        assert self.expected
        actual = self.simulate()
        for name, wanted in self.expected.items():
            np.testing.assert_allclose(
                actual[name], wanted, tolerance, tolerance, err_msg=self.describe(name), strict=True
            )

    def check(self, *arguments):
        report = self.command("check", "--json", *arguments, status=None).json
        assert "coverage" in report, report
        assert report["coverage"]["checked"] == len(self.nodes), report["coverage"]
        return report

    def check_runtime(self, library):
        return self.check("--ort-library", library, "--ort-level", "none")

    def check_recording(self, outputs):
        return self.check("--recording", save(self.folder / "recording.npz", outputs))

    def assert_no_fault(self, report):
        faults = [f"{self.describe(c['nodes'][0])}: {c['detail']}" for c in report["culprits"]]
        assert report["verdict"] == "match", "\n".join(faults)

    def assert_runtime_passes(self, library):
        self.assert_no_fault(self.check_runtime(library))

    def assert_bounds_are_tight(self, outputs=None, error=1e-3):
        """The outputs pass, by default ONNX Runtime's; with the first one off, every node fails.

        Floats are off by the relative `error`, and integers by one.
        """
        outputs = outputs or run_ort(self.model(), self.feeds)
        self.assert_no_fault(self.check_recording(outputs))
        spoiled = dict(outputs)
        for node in self.nodes:
            y = outputs[node.output[0]]
            spoiled[node.output[0]] = np.asarray(y * (1 + error) if y.dtype.kind == "f" else y ^ 1)
        named = named_in(self.check_recording(spoiled)["culprits"])
        missed = [self.describe(node.name) for node in self.nodes if node.name not in named]
        assert not missed, "\n".join(missed)


def named_in(findings):
    return {name for finding in findings for name in finding["nodes"]}
