"""Writes src/model/operator_table.inc from the installed onnx and onnxruntime packages.

Run it after upgrading them. The rows hold no pointers, so the table costs nothing at start-up;
src/model/schema.h describes them.
"""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
from onnx import defs
from onnxruntime.capi._pybind_state import get_all_operator_schema

TABLE = Path(__file__).resolve().parents[1] / "src" / "model" / "operator_table.inc"
CONTAINERS = ["tensor", "seq(tensor", "optional(tensor", "optional(seq(tensor"]
MANY = 0xFFFF
# ONNX Runtime runs these in the standard's domain, where onnx has no such version or no longer.
FROM_RUNTIME = {
    "Affine",
    "Crop",
    "ImageScaler",
    "MeanVarianceNormalization",
    "Scale",
    "ScaledTanh",
    "SimplifiedLayerNormalization",
}


class Pool:
    """Runs of rows, where equal runs are stored once."""

    def __init__(self) -> None:
        self.starts: dict[tuple[str, ...], int] = {}
        self.size = 0

    def add(self, rows: Iterable[str]) -> int:
        run = tuple(rows)
        if run not in self.starts:
            self.starts[run] = self.size
            self.size += len(run)
        return self.starts[run]

    def lines(self) -> list[str]:
        return [",".join(run) + "," for run in self.starts if run]


def type_set(names: Iterable[str]) -> str:
    masks = [0] * len(CONTAINERS)
    maps = False
    for name in names:
        if "map(" in name:
            maps = True
            continue
        container, element = name.rstrip(")").rsplit("(", 1)
        masks[CONTAINERS.index(container)] |= 1 << onnx.TensorProto.DataType.Value(element.upper())
    return f"{{{masks[0]:#x},{masks[1]:#x},{masks[2]:#x},{masks[3]:#x},{int(maps)}}}"


def parameter_row(schema: Any, parameter: Any, type_sets: Pool) -> str:
    constraints = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    shared = parameter.type_str in constraints and parameter.is_homogeneous
    variable = list(constraints).index(parameter.type_str) + 1 if shared else 0
    types = type_sets.add([type_set(constraints.get(parameter.type_str, [parameter.type_str]))])
    return f'{{"{parameter.name}",{int(parameter.option)},{variable},{types}}}'


def attribute_row(attribute: Any) -> str:
    head = f'"{attribute.name}",{int(attribute.type)}'
    if not attribute.default_value.type:
        return f"{{{head},{int(attribute.required)}}}"
    value = onnx.helper.get_attribute_value(attribute.default_value)
    items = value if isinstance(value, list) else [value]
    text = " ".join(item.decode() if isinstance(item, bytes) else repr(item) for item in items)
    return f'{{{head},2,"{text}"}}'


def as_onnx_has_it(schema: Any) -> SimpleNamespace:
    """One of ONNX Runtime's schemas, whose binding names a few fields otherwise."""

    def parameter(p: Any) -> SimpleNamespace:
        return SimpleNamespace(
            name=p.name, option=p.option, type_str=p.typeStr, is_homogeneous=p.isHomogeneous
        )

    def attribute(a: Any) -> SimpleNamespace:
        default = onnx.AttributeProto.FromString(a._default_value)
        return SimpleNamespace(name=a.name, type=a.type, required=a.required, default_value=default)

    alike = ["name", "domain", "since_version", "deprecated", "type_constraints"]
    alike += ["min_input", "max_input", "min_output", "max_output"]
    return SimpleNamespace(
        **{name: getattr(schema, name) for name in alike},
        inputs=[parameter(p) for p in schema.inputs],
        outputs=[parameter(p) for p in schema.outputs],
        attributes={name: attribute(a) for name, a in schema.attributes.items()},
    )


def all_schemas() -> list[Any]:
    borrowed = [s for s in get_all_operator_schema() if not s.domain and s.name in FROM_RUNTIME]
    schemas = [*map(as_onnx_has_it, borrowed), *defs.get_all_schemas_with_history()]
    versions = {(s.domain, s.name, s.since_version): s for s in schemas}
    return [versions[key] for key in sorted(versions)]


def generate() -> str:
    type_sets, parameters, attributes = Pool(), Pool(), Pool()
    versions = defs.C.schema_version_map()
    schemas = all_schemas()
    domains = sorted({schema.domain for schema in schemas})
    operators = []
    for s in schemas:
        formals = [parameter_row(s, p, type_sets) for p in [*s.inputs, *s.outputs]]
        rules = [attribute_row(s.attributes[name]) for name in sorted(s.attributes)]
        numbers = [domains.index(s.domain), s.since_version, int(s.deprecated)]
        numbers += [len(s.inputs), len(s.outputs), len(rules)]
        numbers += [s.min_input, min(s.max_input, MANY), s.min_output, min(s.max_output, MANY)]
        numbers += [parameters.add(formals), attributes.add(rules)]
        operators.append(f'{{"{s.name}",{",".join(map(str, numbers))}}},')
    tables = {
        "domain_row domain_rows": [f'{{"{d}",{versions[d][1]}}},' for d in domains],
        "type_set type_sets": type_sets.lines(),
        "op_parameter parameter_rows": parameters.lines(),
        "attr_rule attr_rows": attributes.lines(),
        "op_row op_rows": operators,
    }
    release = re.findall(r"\d+\.\d+", onnx.__version__)[0]
    lines = [f"/* Generated by tools/{Path(__file__).name} from onnx {release}. Do not edit. */"]
    for declaration, rows in tables.items():
        lines += [f"static const {declaration}[] = {{", *rows, "};"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] == ["--check"]:
        sys.exit(0 if TABLE.read_text() == generate() else f"{TABLE.name} is out of date")
    TABLE.write_text(generate())
