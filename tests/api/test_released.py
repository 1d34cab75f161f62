"""A program written against the last release keeps working. What is added breaks nothing.

support/interface.py recorded the files in released/ from 0.1.0 (commit 3cfe719). Never edit them.
"""

import shutil

import pytest

from support import interface
from support.interface import released


def test_c_declarations():
    assert interface.broken_in_c(released("c")) == []


def test_exported_symbols():
    assert interface.not_exported(released("c")) == []


def test_commands_and_flags():
    assert sorted(set(released("commands")) - set(interface.command_lines())) == []


def test_python_signatures():
    assert interface.broken_in_python(released("python"), set(interface.python_lines())) == []


def test_json_keys_and_exit_statuses(tmp_path):
    assert sorted(set(released("json")) - interface.json_lines(tmp_path)) == []


# These guards can fail.


@pytest.mark.parametrize(
    ("header", "old", "new", "broken"),
    [
        ("diff.h", "oxp_diff(", "oxp_compare(", ["oxp_diff("]),
        ("diff.h", "const oxp_model *a", "oxp_model *a", ["oxp_diff("]),
        ("diff.h", "*b,", "*b, int flags,", ["oxp_diff("]),
        ("error.h", "OXP_E_IO = 2", "OXP_E_IO = 20", ["OXP_E_IO"]),
        ("options.h", "uint64_t done", "int done", ["oxp_progress_fn)"]),
        ("diff.h", "*b,", "*second,", []),
        ("error.h", "OXP_E_IO = 2,", "OXP_E_IO = 2, OXP_E_NEW = 99,", []),
    ],
)
def test_a_changed_header_is_seen(tmp_path, header, old, new, broken):
    path = shutil.copytree(interface.HEADERS, tmp_path / "include") / "onnxprobe" / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    found = interface.broken_in_c(released("c"), tmp_path / "include")
    assert len(found) == len(broken)
    assert all(part in line for part, line in zip(broken, found, strict=True))


def test_a_symbol_that_is_not_exported_is_seen():
    hidden = ["arena.h: void arena_free(arena *memory)"]
    assert interface.not_exported(hidden) == hidden


@pytest.mark.parametrize(
    ("new", "kept"),
    [
        ("f(a, b=1, d=0, *, e=0, c=2, **options)", True),
        ("f(a=0, b=1, c=2, **more)", True),
        ("g(a, b=1, *, c=2, **options)", False),
        ("f", False),
        ("f(x, b=1, *, c=2, **options)", False),
        ("f(a, d=0, b=1, *, c=2, **options)", False),
        ("f(a, b, *, c=2, **options)", False),
        ("f(a, b=3, *, c=2, **options)", False),
        ("f(a, *, b=1, c=2, **options)", False),
        ("f(a, /, b=1, *, c=2, **options)", False),
        ("f(a, b=1, *, c=2, d, **options)", False),
        ("f(a, b=1, **options)", False),
        ("f(a, b=1, *, c=2)", False),
    ],
)
def test_a_changed_signature_is_seen(new, kept):
    assert bool(interface.broken_in_python(["f(a, b=1, *, c=2, **options)"], {new})) != kept


@pytest.mark.parametrize(
    ("report", "kept"),
    [
        ({"list": [{"size": 2.5, "more": 0}], "fix": "now"}, True),
        ({"list": [{}], "fix": None}, False),
        ({"list": [{"size": "1"}], "fix": None}, False),
        ({"list": [{"size": 1}]}, False),
    ],
)
def test_a_changed_key_is_seen(report, kept):
    old = set(interface.json_keys("run", {"list": [{"size": 1}], "fix": None}))
    assert (old <= set(interface.json_keys("run", report))) == kept
