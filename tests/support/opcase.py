"""One-node cases for operator tests: run them on the simulator, on ONNX Runtime, or through check.

case = Case("Softmax", [x], axis=0, opset=13)
assert_close(case.simulate(), [expected])
assert_like_ort([case, ...])     # the functions take many cases, and run them as one model
assert culprits([case, ...], ort_library) == []
"""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.helpers import cli, cli_error, cli_json, make_model, run_ort, save


class Case:
    """`inputs` holds arrays, with None for an omitted one. `outputs` is their number, or their
    types where onnx cannot infer them. Other keywords are attributes."""

    def __init__(self, op_type, inputs, opset=21, outputs=1, domain="", **attributes):
        self.op_type, self.opset, self.domain = op_type, opset, domain
        self.inputs = [None if x is None else np.asarray(x) for x in inputs]
        self.types = [None] * outputs if isinstance(outputs, int) else list(outputs)
        self.attributes = {k: v for k, v in attributes.items() if v is not None}

    def __repr__(self):
        inputs = ", ".join(
            "-" if x is None else f"{x.dtype}{list(x.shape)}" + (f"={x.tolist()}" * (x.size < 9))
            for x in self.inputs
        )
        return f"{self.op_type}-{self.opset}({inputs}) {self.attributes}"

    def simulate(self, *flags):
        return simulate([self], *flags)[0]

    def error(self):
        """The one line with which the simulator refuses it."""
        with _files([self]) as (folder, arguments):
            return cli_error("run", *arguments, "--engine", "sim", "-o", f"{folder}/out/")


def _output_names(number, case):
    return [f"y{number}_{k}" for k in range(len(case.types))]


def build(cases):
    """One model that holds the cases, which share an opset, side by side; and its inputs."""
    assert len({case.opset for case in cases}) == 1
    nodes, feeds, types = [], {}, {}
    for n, case in enumerate(cases):
        names = ["" if x is None else f"x{n}_{k}" for k, x in enumerate(case.inputs)]
        feeds.update({name: x for name, x in zip(names, case.inputs, strict=True) if name})
        outputs = _output_names(n, case)
        types.update(zip(outputs, case.types, strict=True))
        nodes.append(
            helper.make_node(
                case.op_type, names, outputs, f"case{n}", domain=case.domain, **case.attributes
            )
        )
    domains = {case.domain: 1 for case in cases if case.domain}
    model = make_model(nodes, feeds, {}, opset=cases[0].opset, domains=domains)
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    elements = {value.name: value.type.tensor_type.elem_type for value in inferred}
    for name, given in types.items():
        if given is not None:
            elements[name] = helper.np_dtype_to_tensor_dtype(np.dtype(given))
        element = elements.get(name) or onnx.TensorProto.FLOAT
        model.graph.output.append(helper.make_tensor_value_info(name, element, None))
    return model, feeds


def _write_values(folder, role, values):
    folder.mkdir()
    for n, (name, value) in enumerate(values.items()):
        onnx.save_tensor(numpy_helper.from_array(value, name), folder / f"{role}_{n}.pb")
    return folder


@contextmanager
def _files(cases):
    model, feeds = build(cases)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = ["-i", _write_values(folder / "in", "input", feeds)] if feeds else []
        yield folder, [save(folder / "model.onnx", model), *inputs]


def _by_case(cases, values):
    values = iter(values)
    return [[next(values) for _ in case.types] for case in cases]


def simulate(cases, *flags):
    """For each case, the list of its outputs."""
    with _files(cases) as (folder, arguments):
        cli("run", *arguments, "--engine", "sim", "-o", f"{folder}/out/", *flags)
        count = sum(len(case.types) for case in cases)
        paths = (folder / f"out/output_{n}.pb" for n in range(count))
        return _by_case(cases, [numpy_helper.to_array(onnx.load_tensor(p)) for p in paths])


def on_ort(cases):
    """The same from the newest ONNX Runtime's Python binding, unoptimised."""
    return _by_case(cases, run_ort(*build(cases)).values())


def assert_close(actual, expected, rtol=0.0, atol=0.0, what=""):
    """Two lists of arrays. Types and shapes must be equal, and so must all that is not floating."""
    assert len(actual) == len(expected), what
    for got, wanted in zip(actual, map(np.asarray, expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), what
        if "float" in wanted.dtype.name:
            with np.errstate(invalid="ignore"):
                wide = got.astype(np.float64), wanted.astype(np.float64)
                np.testing.assert_allclose(*wide, rtol, atol, err_msg=str(what))
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=str(what))


def assert_gives(pairs, rtol=0.0, atol=0.0):
    """Each pair is a case and its expected output, or a list of them."""
    cases, expected = zip(*pairs, strict=True)
    for case, got, wanted in zip(cases, simulate(cases), expected, strict=True):
        assert_close(got, wanted if isinstance(wanted, list) else [wanted], rtol, atol, case)


def assert_like_ort(cases, rtol=0.0, atol=0.0):
    cases = list(cases)
    assert_gives(zip(cases, on_ort(cases), strict=True), rtol, atol)


def check(cases, ort_library=None, results=None):
    """The report of `check` on that runtime, or on `results` as if a runtime had given them."""
    with _files(cases) as (folder, arguments):
        if results is not None:
            names = (name for n, case in enumerate(cases) for name in _output_names(n, case))
            values = dict(zip(names, (np.asarray(y) for r in results for y in r), strict=True))
            arguments += ["--recording", _write_values(folder / "out", "output", values)]
        elif ort_library:
            arguments += ["--ort-library", ort_library]
        report = cli_json("check", *arguments, status=None)
    assert report.get("verdict") in ("match", "mismatch"), report
    return report


def cases_named(cases, findings):
    """The cases that a report's culprits, or its notes, name."""
    numbers = {int(node.removeprefix("case")) for found in findings for node in found["nodes"]}
    return [cases[n] for n in sorted(numbers)]


def culprits(cases, ort_library=None, results=None):
    report = check(cases, ort_library, results)
    assert (report["verdict"] == "match") == (not report["culprits"]), report
    return cases_named(cases, report["culprits"])
