"""A whole model with its inputs, for operators whose tests need subgraphs, maps or strings."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import onnxprobe
from support.helpers import cli_json, make_model, node, parse_model, run_ort, save
from support.opcase import _write_values as write_values


def assert_close(actual, expected, tolerance):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        assert_close([actual[key] for key in expected], list(expected.values()), tolerance)
    elif isinstance(expected, (list, tuple)):
        for item, expected_item in zip(actual, expected, strict=True):
            assert_close(item, expected_item, tolerance)
    elif np.asarray(expected).dtype.kind == "f":
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        assert np.asarray(actual).tolist() == np.asarray(expected).tolist()


@dataclass
class ModelCase:
    model: onnx.ModelProto
    inputs: dict

    def simulate(self):
        return list(onnxprobe.run(self.model, self.inputs, engine="sim", threads=1).values())

    def gives(self, *expected, tolerance=1e-5):
        assert_close(self.simulate(), expected, tolerance)
        return self

    def agrees_with_ort(self, tolerance=1e-5):
        return self.gives(*run_ort(self.model, self.inputs).values(), tolerance=tolerance)

    def report(self, recorded=None):
        """Of a check of ONNX Runtime, or of these values for the outputs."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            arguments = [save(folder / "model.onnx", self.model), "--threads", 1]
            if self.inputs:
                arguments += ["-i", write_values(folder / "in", "input", self.inputs)]
            if recorded is not None:
                names = [output.name for output in self.model.graph.output]
                values = dict(zip(names, map(np.asarray, recorded), strict=True))
                arguments += ["--recording", write_values(folder / "out", "output", values)]
            return cli_json("check", *arguments, status=None)

    def accepts(self, *recorded):
        report = self.report(recorded)
        assert "error" not in report, report
        return report["verdict"] == "match"

    def passes_check(self):
        report = self.report()
        assert report.get("verdict") == "match", report.get("culprits") or report
        return self

    def has_a_tight_bound(self):
        """Each floating output, off by 0.1% while the others are right, is a mismatch."""
        right = self.simulate()
        assert self.accepts(*right)
        floating = [n for n, value in enumerate(right) if value.dtype.kind == "f"]
        assert floating
        for slot in floating:
            wrong = [v * v.dtype.type(1.001) if n == slot else v for n, v in enumerate(right)]
            assert not self.accepts(*wrong), f"output {slot}"
        return self


def one_node(op_type, *inputs, outputs=1, opset=17, domain="", **attributes):
    """An input may be None; `outputs` is a count, or names of which some may be empty."""
    names = ["" if value is None else f"x{n}" for n, value in enumerate(inputs)]
    feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    results = [f"y{n}" for n in range(outputs)] if isinstance(outputs, int) else outputs
    call = node(op_type, names, results, name=op_type, domain=domain, **attributes)
    opsets = {"domains": {domain: opset}} if domain else {"opset": opset}
    model = make_model([call], feeds, {}, **opsets)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results if name)
    return ModelCase(model, feeds)


def from_text(text, opset=17, **inputs):
    return ModelCase(parse_model(text, opset=opset), inputs)


def strings(*values):
    return np.array(values, dtype=object)
