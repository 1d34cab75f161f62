"""Prints docs/reference/operators.md. It needs `list_operators`, which the tests' build has.

.venv/bin/python tools/operators_page.py > docs/reference/operators.md
"""

import importlib
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime.capi._pybind_state import get_all_opkernel_def

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
helpers = importlib.import_module("support.helpers")
cases = importlib.import_module("support.standard_cases")
exceptions = importlib.import_module("support.standard_exceptions")

INTRODUCTION = """\
# Operators

<!-- Made by tools/operators_page.py. Do not edit. -->

The simulator runs the operators below, each with the meaning of the opset that the model imports,
from 7 to {opset}, and calls of local functions. `check` reports a node with any other operator as
unchecked.
"""

CHOICES = """\
## Where the specification is silent

| operator | what the simulator does |
|---|---|
| Loop | With a trip count and no condition input, it ignores the body's condition, as the specification says. With neither, the body's condition ends it. |
| RNN, GRU, LSTM | `clip` bounds the inputs of the gates, not the cell state. |
| random operators, Dropout | `check` judges the shape, the type and the range of a draw, and passes the runtime's draw on. The distribution is not tested. |
| StringNormalizer | Case changes by Unicode's simple mapping, whatever `locale` says. |
| RegexFullMatch | Patterns are matched by PCRE2, which also takes some that RE2 refuses. |
| Tokenizer | Likewise; of the matches that start first, the longest counts. |
| Affine, Crop, ImageScaler, Scale, ScaledTanh | They are valid before opset 10. These, SimplifiedLayerNormalization, and MeanVarianceNormalization before opset 9 follow ONNX Runtime's definitions. |
| MelWeightMatrix | The corners of the bands are those of the standard's test case. |
| classifiers | One score for two classes belongs to the second class. An SVM's attributes and probabilities follow LIBSVM. |

## Scales

[Bounds](../internals/bounds.md) says what a scale is, and gives those of the plain operators.

| operators | scale |
|---|---|
| RNN, GRU, LSTM | Measured: the spread of six copies of the sequence whose sums and activations are disturbed by one roundoff. Once they drift by 0.1%, the later steps get a note; if only last states remain, the node is unchecked. |
| CDist | The terms of `a² + b² - 2ab`, the formula of its only kernel; for `euclidean`, carried through the root. |
| DFT, STFT | The sum of the frame's absolute values. ONNX Runtime exceeds it at longer lengths that are no power of two, such as 400. |
| windows | The sum of the coefficients. |
| losses, optimizers, classifiers, regressors | The absolute terms, carried through each later function by its slope. A label may flip where the top scores tie. |
"""  # noqa: E501


def paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False) + "\n"


def implemented() -> dict[str, set[str]]:
    listing = subprocess.check_output([helpers.BUILD / "list_operators"], text=True)
    domains = defaultdict(set)
    for line in listing.splitlines():
        domain, name = line.split()
        domains[domain].add(name)
    return domains


def operator_sections() -> list[str]:
    defined = defaultdict(set)
    for schema in onnx.defs.get_all_schemas_with_history():
        defined[schema.domain or "ai.onnx"].add(schema.name)
    sections = []
    for domain, names in sorted(implemented().items()):
        sections += [f"## {domain} ({len(names)})\n", paragraph(", ".join(sorted(names)))]
        if missing := defined[domain] - names:
            sections.append(paragraph(f"Not implemented: {', '.join(sorted(missing))}."))
    return sections


def runtime_sections() -> list[str]:
    have, lacking = implemented(), defaultdict(set)
    for kernel in get_all_opkernel_def():
        domain = kernel.domain or "ai.onnx"
        if kernel.provider == "CPUExecutionProvider" and kernel.op_name not in have[domain]:
            lacking[domain].add(kernel.op_name)
    rows = [f"| {domain} | {', '.join(sorted(lacking[domain]))} |\n" for domain in sorted(lacking)]
    return [
        "## What ONNX Runtime has besides\n",
        paragraph(
            f"The CPU provider of ONNX Runtime {onnxruntime.__version__} for x86-64 has kernels "
            "for these too, by its own list. The simulator lacks them."
        ),
        "".join(["| domain | operators |\n|---|---|\n", *rows]),
    ]


def conformance_sections() -> list[str]:
    groups = {
        "node cases of onnx 1.21": cases.shipped_cases("node"),
        "small models of onnx 1.21": cases.shipped_cases(*cases.MODEL_KINDS),
        f"node cases that onnx {onnx.__version__} adds or moves to a newer opset": (
            cases.newer_cases()
        ),
    }
    totals = "| cases | all | reproduced |\n|---|---|---|\n"
    excepted = defaultdict(list)
    for title, group in groups.items():
        for case in group:
            excepted[exceptions.exception_for(case)].append(case)
        passing = sum(exceptions.exception_for(case) is None for case in group)
        totals += f"| {title} | {len(group)} | {passing} |\n"
    reasons = "| onnx | cases | count | reason |\n|---|---|---|---|\n"
    for exception in exceptions.EXCEPTIONS:
        names = exception.names.replace("|", "\\|")
        count = len(excepted[exception])
        reasons += f"| {exception.release} | `{names}` | {count} | {exception.reason} |\n"
    return [
        "## The standard's test cases\n",
        paragraph(
            "`tests/sim/test_conformance.py` runs each case through `onnxprobe run --engine sim`, "
            "and compares types, shapes and values under the case's own tolerance."
        ),
        totals,
        "These are the others. The test also asserts what each reason says of the simulator.\n",
        reasons,
    ]


def main() -> None:
    introduction = INTRODUCTION.format(opset=onnx.defs.onnx_opset_version())
    sections = [*operator_sections(), *runtime_sections(), CHOICES, *conformance_sections()]
    print("\n".join([introduction, *sections]), end="")


if __name__ == "__main__":
    main()
