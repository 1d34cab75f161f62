"""Pairs of files whose truth ONNX Runtime's binding has settled, and the grade of each report."""

import contextlib
import io
import json
import logging
import subprocess
import tempfile
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.capi import onnxruntime_pybind11_state as refusals

from support.campaign.networks import NETWORKS, POSITIONS, VOCABULARY
from support.campaign.sketch import STYLES, Sketch, generator
from support.helpers import COMMAND, save
from support.quantising import UINT8, Calibration

SUITES = ["faults", "rewrites", "lowered", "lowered_faults"]
FORMS = ["float16", "qdq", "dynamic", "4-bit"]
# Any other grade is vague.
RIGHT, FALSE_MATCH, FALSE_ALARM, ERROR = "right", "false match", "false alarm", "error"

# Errors are the largest in any output, over that output's rms.
SAME = 2e-4  # float32 rounding stays below this, and a fault that an input shows lies above
PLAIN_FAULT = 5e-3
LOWERED_FAULT = 0.05
RUINOUS = 0.25  # an honest file that loses this much on ordinary inputs may be blamed on precision
WIDEST = {False: 8, True: 20}  # the nodes of a culprit, without and with quantisers and casts


@dataclass
class Trial:
    name: str
    suite: str
    model: onnx.ModelProto
    reference: onnx.ModelProto
    inputs: dict | None  # for -i
    guilty: set = field(default_factory=set)  # empty for an honest pair
    reached: bool = True  # by one ordinary input
    form: str | None = None
    loss: float = 0.0  # of the lowering alone


def draw(model, rng, batch=1, length=12, amplitude=1.0, padding=0, zeros=False):
    inputs = {}
    for given in model.graph.input:
        dims = given.type.tensor_type.shape.dim
        shape = [d.dim_value or (batch if d.dim_param == "batch" else length) for d in dims]
        if given.name == "input_ids":
            values = rng.integers(VOCABULARY, size=shape)
        elif given.name == "attention_mask":
            values = np.ones(shape, np.int64)
            values[:, :padding] = 0
        else:
            values = (amplitude * rng.standard_normal(shape)).astype(np.float32)
            values[0] *= not zeros
        inputs[given.name] = values
    return inputs


def probes(model, rng):
    """An ordinary input, and then others that are just as legal."""
    unusual = [
        {"batch": 64},
        {"batch": 32, "amplitude": 8.0},
        {"batch": 2, "length": POSITIONS},
        {"batch": 3, "padding": 4, "zeros": True},
    ]
    return [draw(model, rng, **how) for how in [{}, *unusual]]


def outputs(model, samples):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    results = []
    for inputs in samples:
        # What a model gives at padded positions is nobody's concern.
        real = inputs["attention_mask"][0] > 0 if "attention_mask" in inputs else None
        results.append([y if real is None else y[:, real] for y in session.run(None, inputs)])
    return results


def errors(got, right):
    def error(a, b):
        return float(np.nan_to_num(np.abs(a - b).max() / np.sqrt(np.mean(b * b)), nan=np.inf))

    return [max(map(error, *pair)) for pair in zip(got, right, strict=True)]


def walk(nodes):
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from walk(attribute.g.node)


def spelling(model):
    """By node: all that decides what it computes from its inputs."""
    weights = {w.name: w.SerializeToString() for w in model.graph.initializer}
    weights |= {f.name: f.SerializeToString() for f in model.functions}
    return {
        node.name: [node.SerializeToString(), *map(weights.get, [node.op_type, *node.input])]
        for node in walk(model.graph.node)
    }


def changed_nodes(mutant, original):
    """With the nodes before one that was lost, and the first to meet a wrong mask with data."""
    now, before = spelling(mutant), spelling(original)
    guilty = {name for name in now if now[name] != before.get(name)}
    lost = {i for n in walk(original.graph.node) if n.name not in now for i in n.input}
    guilty |= {n.name for n in walk(mutant.graph.node) if lost.intersection(n.output)}
    data = {i.name for i in mutant.graph.input if i.name != "attention_mask"}
    tainted = set()
    for node in mutant.graph.node:
        if tainted.intersection(node.input):
            guilty.add(node.name)
        if node.op_type == "If" or (node.op_type != "Shape" and data.intersection(node.input)):
            data.update(node.output)
        elif node.name in guilty:
            tainted.update(node.output)
    return guilty


def convert(model, form, folder, rng):
    source, path = save(folder / "float.onnx", model), folder / "lowered.onnx"
    if form == "float16":
        from onnxruntime.transformers import float16, onnx_model

        half = onnx_model.OnnxModel(
            float16.convert_float_to_float16(source.as_posix(), keep_io_types=True)
        )
        half.topological_sort()
        return half.model
    if form == "4-bit":
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=16)
        quantiser.process()
        return quantiser.model.model
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=UINT8)
    else:
        samples = Calibration(*(draw(model, rng, batch=16, length=24) for _ in range(4)))
        chosen = {"op_types_to_quantize": ["MatMul", "Conv", "ConvTranspose", "Add", "Relu"]}
        types = {"weight_type": UINT8, "activation_type": UINT8}
        quantization.quantize_static(source, path, samples, **types, **chosen)
    return onnx.load(path)


def lowered(model, form, rng):
    """By ONNX Runtime's own tools. None where they change nothing, fail, or break the file."""
    logging.disable(logging.CRITICAL)
    onnxruntime.set_default_logger_severity(3)
    try:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            result = convert(model, form, Path(folder), rng)
        outputs(result, [draw(model, rng)])
    except (refusals.Fail, refusals.InvalidGraph, refusals.NotImplemented, RuntimeError):
        return None
    finally:
        logging.disable(logging.NOTSET)
    before, after = ({n.op_type for n in walk(m.graph.node)} for m in (model, result))
    return result if form == "float16" or after - before - {"Gemm"} else None


class Bench:
    """The trials of one network and one seed."""

    def __init__(self, network, seed):
        self.network, self.seed = network, seed
        sketch = Sketch(seed)
        self.reference, self.places = NETWORKS[network](sketch), sketch.places
        self.samples = probes(self.reference, generator(network, seed))
        self.right = outputs(self.reference, self.samples)

    def build(self, style=None, fault=None):
        return NETWORKS[self.network](Sketch(self.seed, style, fault))

    def errors(self, model):
        return errors(outputs(model, self.samples), self.right)

    def trial(self, suite, words, model, rng, **truth):
        name = "-".join([self.network, str(self.seed), *filter(None, words)])
        inputs = self.samples[0] if rng.random() < 0.3 else None
        return Trial(name, suite, model, self.reference, inputs, **truth)

    def mutants(self, rng, least):
        """Slips of the network's own kind and damaged weights take turns. Half of the mutants are
        in another style than the reference."""
        kinds = [[p for p in self.places if (":" in p) == weight] for weight in (False, True)]
        turns = zip_longest(*map(rng.permutation, kinds))
        for place in filter(None, chain.from_iterable(turns)):
            style = str(rng.choice(STYLES)) if rng.random() < 0.5 else None
            mutant = self.build(style, str(place))
            shown = self.errors(mutant)
            if max(shown) > least:
                guilty = changed_nodes(mutant, self.build(style))
                yield [str(place), style], mutant, {"guilty": guilty, "reached": shown[0] > SAME}

    def faults(self, rng):
        for words, mutant, truth in self.mutants(rng, PLAIN_FAULT):
            yield self.trial("faults", words, mutant, rng, **truth)

    def rewrites(self, rng):
        for style in map(str, rng.permutation(STYLES)):
            model = self.build(style)
            if model != self.reference:
                assert max(self.errors(model)) < SAME, (self.network, self.seed, style)
                yield self.trial("rewrites", [style], model, rng)

    def lowered(self, rng):
        for form in map(str, rng.permutation(FORMS)):
            if model := lowered(self.reference, form, rng):
                loss = max(self.errors(model)[:2])
                yield self.trial("lowered", [form], model, rng, form=form, loss=loss)

    def lowered_faults(self, rng):
        for words, mutant, truth in self.mutants(rng, LOWERED_FAULT):
            form = str(rng.choice(FORMS))
            model = lowered(mutant, form, rng)
            # A calibrated range can cut off what a fault would have shown, and so undo it.
            if model and (truth["reached"] or form != "qdq"):
                yield self.trial("lowered_faults", [*words, form], model, rng, form=form, **truth)

    def trials(self, suite):
        return getattr(self, suite)(generator(self.network, self.seed, suite))


def ask(trial, folder, command=COMMAND):
    """Writes the files, with the arguments of the check in call.txt, and returns the report."""
    save(folder / "model.onnx", trial.model)
    save(folder / "reference.onnx", trial.reference)
    words = ["check", "model.onnx", "--against", "reference.onnx"]
    if trial.inputs:
        words += ["-i", save(folder / "inputs.npz", trial.inputs).name]
    if trial.form:
        words += ["--engine", "sim"]
    (folder / "call.txt").write_text(" ".join(words) + "\n")
    try:
        done = subprocess.run(
            [command, *words, "--json"], cwd=folder, capture_output=True, timeout=120, check=False
        )
        return json.loads(done.stdout)
    except (subprocess.TimeoutExpired, json.JSONDecodeError) as error:
        return {"error": str(error)}


def grade_culprits(trial, report):
    def hits(culprit):
        # Converters name a node after the node or the tensor that it comes from.
        starts = tuple(name + end for name in trial.guilty for end in "_/")
        return any(name in trial.guilty or name.startswith(starts) for name in culprit["nodes"])

    named = [
        c for c in report["culprits"] if not trial.form or c["blame"] != "precision" or hits(c)
    ]
    if set(report["blame"]) - {"model", "precision" if trial.form else "model"}:
        return "wrong blame"
    if not any(map(hits, named)):
        return "wrong node" if report["culprits"] else "no node"
    if not all(map(hits, named)):
        return "innocent node too"
    return RIGHT if max(len(c["nodes"]) for c in named) <= WIDEST[bool(trial.form)] else "too wide"


def grade(trial, report):
    verdict = report.get("verdict")
    if verdict not in ("match", "mismatch"):
        return verdict or ERROR
    if verdict == "match":
        return FALSE_MATCH if trial.guilty else RIGHT
    if trial.guilty:
        return grade_culprits(trial, report)
    return RIGHT if report["blame"] == ["precision"] and trial.loss > RUINOUS else FALSE_ALARM
