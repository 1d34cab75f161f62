"""The harness for operators: run them on the simulator, on ONNX Runtime, or through `check`.

    Case("Softmax", [x], axis=0).gives(expected).passes_check().assert_bounds_are_tight()

    batch = Batch(opset=17)                   # many unconnected nodes, judged by one run
    batch.add("Softmax", [x], expected, axis=0)
    batch.assert_expected(1e-6)
    batch.assert_runtime_passes(ort_library)

A Case is one node, a Batch holds many cases, and a Subject is any model. They share their methods.
"""

import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import onnxprobe
from support.helpers import cli, make_model, parse_model, run_ort, save, value_info

MICROSOFT = "com.microsoft"


def floats(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def codes(rng, dtype, *shape, limit=None):
    """Integers from the whole range of the type, or no larger than `limit`."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if limit:
        low, high = max(low, -limit), limit
    return rng.integers(low, high, shape, endpoint=True).astype(dtype)


def strings(*values):
    return np.array(values, dtype=object)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def named_in(findings):
    return {name for finding in findings for name in finding["nodes"]}


def assert_close(actual, expected, rtol=0.0, atol=0.0, what="", same_type=True):
    """Arrays, or lists or maps of them. Shapes must be equal, and all that is not floating."""
    if isinstance(actual, dict):
        assert actual.keys() == expected.keys(), what
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(actual, list):
        assert len(actual) == len(expected), what
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, rtol, atol, what, same_type)
        return
    got, wanted = np.asarray(actual), np.asarray(expected)
    assert got.shape == wanted.shape, what
    assert got.dtype == wanted.dtype or not same_type, what
    if "float" in wanted.dtype.name:
        with np.errstate(invalid="ignore"):
            wide = got.astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_allclose(*wide, rtol, atol, err_msg=str(what))
    else:
        np.testing.assert_array_equal(got, wanted, err_msg=str(what))


def _write_values(folder, role, values):
    folder.mkdir()
    for n, (name, value) in enumerate(values.items()):
        tensor = numpy_helper.from_array(np.asarray(value), name)
        onnx.save_tensor(tensor, folder / f"{role}_{n}.pb")
    return folder


def _spoiled(values, error):
    """Floats off by the relative `error`, and integers by one."""
    return np.asarray(values * (1 + error) if values.dtype.kind == "f" else values ^ 1)


class Subject:
    """A model, and `feeds` for its inputs by name."""

    def __init__(self, model, feeds):
        self.model, self.feeds = model, feeds

    def outputs(self, threads=1):
        """The simulator's, by name."""
        with warnings.catch_warnings(action="ignore", category=onnxprobe.ProbeWarning):
            return onnxprobe.run(self.model, self.feeds, engine="sim", threads=threads)

    def simulate(self, **options):
        return list(self.outputs(**options).values())

    def outputs_of_command(self, *flags, **options):
        """The same from a process of its own, which may have another environment."""
        with self._files() as (folder, words):
            cli("run", *words, "--engine", "sim", "-o", folder / "y.npz", *flags, **options)
            return dict(np.load(folder / "y.npz"))

    def on_ort(self):
        """By name, from the newest ONNX Runtime's Python binding, unoptimised."""
        return run_ort(self.model, self.feeds)

    def error(self):
        """The message with which the simulator refuses it."""
        with pytest.raises(onnxprobe.Error) as caught:
            self.outputs()
        return str(caught.value)

    def gives(self, *expected, tolerance=1e-5):
        assert_close(self.simulate(), expected, tolerance, tolerance, self, same_type=False)
        return self

    def agrees_with_ort(self, tolerance=1e-5):
        return self.gives(*self.on_ort().values(), tolerance=tolerance)

    @contextmanager
    def _files(self):
        with tempfile.TemporaryDirectory() as name:
            folder, feeds = Path(name), self.feeds
            inputs = ["-i", _write_values(folder / "in", "input", feeds)] if feeds else []
            yield folder, [save(folder / "model.onnx", self.model), *inputs]

    def check(self, *flags, recorded=None, **options):
        """The report on ONNX Runtime, or on `recorded` outputs, which come by name or in order."""
        with self._files() as (folder, words):
            if recorded is not None:
                if not isinstance(recorded, dict):
                    names = [output.name for output in self.model.graph.output]
                    recorded = dict(zip(names, recorded, strict=True))
                words += ["--recording", _write_values(folder / "out", "output", recorded)]
            report = cli("check", *words, "--json", *flags, status=None, **options).json
        assert "verdict" in report, report
        return report

    def check_runtime(self, library):
        """Of that runtime's kernels alone."""
        return self.check("--ort-library", library, "--ort-level", "none")

    def accepts(self, *recorded):
        """Whether these outputs are a match. The only other answer allowed is a mismatch."""
        report = self.check(recorded=recorded)
        assert report["verdict"] in ("match", "mismatch"), report
        return report["verdict"] == "match"

    def assert_match(self, report):
        assert report["verdict"] == "match", (report["culprits"], report["coverage"])
        return self

    def passes_check(self):
        return self.assert_match(self.check())

    def assert_runtime_passes(self, library):
        return self.assert_match(self.check_runtime(library))

    def assert_bounds_are_tight(self, error=1e-3):
        """Each floating output, off by `error` while the others are right, is a mismatch."""
        right = self.simulate()
        assert self.accepts(*right)
        floating = [n for n, value in enumerate(right) if value.dtype.kind == "f"]
        assert floating
        for slot in floating:
            wrong = [_spoiled(y, error) if n == slot else y for n, y in enumerate(right)]
            assert not self.accepts(*wrong), f"output {slot}"
        return self


def from_text(text, opset=17, **feeds):
    return Subject(parse_model(text, opset=opset), feeds)


class Case(Subject):
    """One node. `inputs` holds arrays, with None for an omitted one.

    `outputs` is their number, or holds for each whether it is wanted, or its type where that cannot
    be inferred. `expected` is an array or a list of them. Other keywords are attributes.
    """

    def __init__(
        self,
        op_type,
        inputs,
        opset=21,
        outputs=None,
        domain="",
        *,
        expected=None,
        domain_version=1,
        **attributes,
    ):
        self.op_type, self.opset = op_type, opset
        self.domain, self.domain_version = domain, domain_version
        self.inputs = [None if x is None else np.asarray(x) for x in inputs]
        if expected is not None and not isinstance(expected, (list, tuple)):
            expected = [expected]
        self.expected = [np.asarray(y) for y in expected or []]
        outputs = outputs or len(self.expected) or 1
        self.wanted = [True] * outputs if isinstance(outputs, int) else list(outputs)
        self.attributes = {k: v for k, v in attributes.items() if v is not None}

    def __repr__(self):
        inputs = ", ".join(
            "-" if x is None else f"{x.dtype}{list(x.shape)}" + (f"={x.tolist()}" * (x.size < 9))
            for x in self.inputs
        )
        return f"{self.op_type}-{self.opset}({inputs}) {self.attributes}"

    @property
    def model(self):
        return Batch.of([self]).model

    @property
    def feeds(self):
        return Batch.of([self]).feeds


class Batch(Subject):
    """Cases side by side in one model. The node of the case at `n` is named OPERATOR_n.

    With `weights`, only the first input of each node is fed, and the others are weights.
    """

    def __init__(self, opset=21, domain="", weights=True):
        self.opset, self.domain, self.has_weights = opset, domain, weights
        self.cases, self.nodes, self.declared = {}, [], []
        self.feeds, self.weights, self.expected = {}, {}, {}

    @classmethod
    def of(cls, cases, weights=False):
        cases = list(cases)
        batch = cls(cases[0].opset, weights=weights)
        for case in cases:
            batch.append(case)
        return batch

    def add(self, op_type, inputs, expected=None, outputs=None, domain=None, **attributes):
        """Makes a Case, and returns the names of its outputs."""
        domain = self.domain if domain is None else domain
        case = Case(op_type, inputs, self.opset, outputs, domain, expected=expected)
        case.attributes = attributes  # one of ONNX Runtime's is called opset
        return self.append(case)

    def append(self, case):
        assert case.opset == self.opset
        name = f"{case.op_type}_{len(self.nodes)}"
        inputs = ["" if x is None else f"{name}_in{k}" for k, x in enumerate(case.inputs)]
        for k, x in enumerate(case.inputs):
            if x is not None:
                (self.weights if k and self.has_weights else self.feeds)[inputs[k]] = x
        outputs = [f"{name}_out{k}" if wanted else "" for k, wanted in enumerate(case.wanted)]
        for output, wanted in zip(outputs, case.wanted, strict=True):
            if isinstance(wanted, type):
                self.declared.append(value_info(output, (wanted, None)))
            elif wanted:
                self.declared.append(onnx.ValueInfoProto(name=output))
        self.expected.update(zip(outputs, case.expected, strict=False))
        self.cases[name] = case
        self.nodes.append(
            helper.make_node(
                case.op_type, inputs, outputs, name, domain=case.domain, **case.attributes
            )
        )
        return outputs

    @property
    def model(self):
        domains = {case.domain: case.domain_version for case in self.cases.values() if case.domain}
        model = make_model(self.nodes, self.feeds, {}, self.weights, self.opset, domains)
        model.graph.output.extend(self.declared)
        return model

    def expect_reference(self):
        reference = ReferenceEvaluator(self.model)
        with np.errstate(all="ignore"):
            outputs = reference.run(None, self.feeds)
        self.expected = dict(zip(reference.output_names, outputs, strict=True))

    def assert_expected(self, rtol=0.0, atol=None, outputs=None, same_type=True):
        """The outputs, by default the simulator's, are as expected. `atol` defaults to `rtol`."""
        assert self.expected
        outputs, atol = outputs or self.outputs(), rtol if atol is None else atol
        for name, wanted in self.expected.items():
            case = self.cases[name.rpartition("_")[0]]
            assert_close(outputs[name], wanted, rtol, atol, case, same_type)

    def check(self, *flags, **options):
        report = super().check(*flags, **options)
        assert report["coverage"]["checked"] == len(self.nodes), report["coverage"]
        return report

    def cases_in(self, findings):
        """The cases that a report's culprits, or its notes, name."""
        named = named_in(findings)
        return [case for name, case in self.cases.items() if name in named]

    def assert_match(self, report):
        faults = [f"{self.cases_in([found])}: {found['detail']}" for found in report["culprits"]]
        assert report["verdict"] == "match", "\n".join(faults)
        return self

    def assert_bounds_are_tight(self, error=1e-3, outputs=None):
        """The outputs pass, by default ONNX Runtime's. With its first one off, every node fails."""
        outputs = outputs or self.on_ort()
        self.assert_match(self.check(recorded=outputs))
        wrong = {node.output[0]: _spoiled(outputs[node.output[0]], error) for node in self.nodes}
        named = named_in(self.check(recorded=outputs | wrong)["culprits"])
        assert [case for name, case in self.cases.items() if name not in named] == []
        return self


def assert_gives(pairs, rtol=0.0, atol=0.0):
    """Each pair is a case and its expected output, or a list of them."""
    pairs = list(pairs)
    batch = Batch(pairs[0][0].opset, weights=False)
    for case, wanted in pairs:
        wanted = wanted if isinstance(wanted, list) else [wanted]
        batch.expected.update(zip(batch.append(case), wanted, strict=True))
    batch.assert_expected(rtol, atol)


def assert_like_ort(cases, rtol=0.0, atol=0.0):
    batch = Batch.of(cases)
    batch.expected = batch.on_ort()
    batch.assert_expected(rtol, atol)


def culprits(cases, ort_library=None, results=None):
    """The cases that `check` accuses on that runtime, or given `results`, a list for each case."""
    batch = Batch.of(cases)
    if results is None:
        report = batch.check(*(["--ort-library", ort_library] if ort_library else []))
    else:
        report = batch.check("--arithmetic", "float32", recorded=[y for ys in results for y in ys])
    assert report["verdict"] == ("mismatch" if report["culprits"] else "match"), report
    return batch.cases_in(report["culprits"])
