"""The worker declares ONNX Runtime's API itself. These hold that against the real header."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.helpers import ROOT

WORKER = ROOT / "src/engine/ort/worker"
PLACES = [ROOT / ".deps/ort-header", "/usr/include/onnxruntime", "/usr/local/include/onnxruntime"]
HEADER = next((h for place in PLACES for h in Path(place).rglob("onnxruntime_c_api.h")), None)

pytestmark = pytest.mark.skipif(
    HEADER is None and not os.environ.get("CI"), reason="run tools/install_ort_header.sh"
)

SLOT_CHECKS = r"""
#define SLOT(position, name, result, parameters) \
    _Static_assert(offsetof(OrtApi, name) == (position) * sizeof(void *), "position of " #name); \
    _Static_assert(__builtin_types_compatible_p(__typeof__(((OrtApi *)0)->name), \
                                                result (*) parameters), "type of " #name);
"""


def complaints(text):
    assert HEADER, "tools/install_ort_header.sh found no header, and CI must not skip this"
    source = f'#include <stdbool.h>\n#include <stddef.h>\n#include "{HEADER}"\n{text}'
    command = ["cc", "-fsyntax-only", "-xc", "-"]
    done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    return done.stderr if done.returncode else ""


def test_each_slot_has_the_real_position_and_type():
    slots = (WORKER / "ort_slots.inc").read_text()
    assert complaints(SLOT_CHECKS + slots) == ""
    assert "position of Run" in complaints(SLOT_CHECKS + slots.replace("(9, Run", "(10, Run"))
    assert "type of Run" in complaints(SLOT_CHECKS + slots.replace("size_t, OrtValue **", "int"))


def test_each_constant_has_the_real_value():
    constants = re.findall(r"^    (\w+) = (-?\d+),$", (WORKER / "ort_api.h").read_text(), re.M)
    assert len(constants) >= 15
    checks = [f'_Static_assert({name} == {value}, "{name}");' for name, value in constants]
    assert complaints("\n".join(checks)) == ""


@pytest.mark.parametrize("name", ["OrtAllocator", "OrtApiBase"])
def test_each_struct_has_the_real_layout(name):
    body = re.search(rf"struct {name} {{(.*?)}}", (WORKER / "ort_api.h").read_text(), re.S)[1]
    members = re.findall(r"\(\*(\w+)\)\(", body)
    checks = [f"typedef struct {{{body}}} ours;"]
    checks.append(f'_Static_assert(sizeof(ours) >= sizeof({name}), "size");')
    for member in members:
        checks.append(
            f'_Static_assert(offsetof(ours, {member}) == offsetof({name}, {member}), "");'
        )
        if member != "GetApi":
            types = [f"__typeof__((({owner} *)0)->{member})" for owner in ("ours", name)]
            checks.append(f'_Static_assert(__builtin_types_compatible_p({",".join(types)}), "");')
    assert len(members) >= 2
    assert complaints("\n".join(checks)) == ""
