"""What tests share lies in tests/support, so that each can be moved or changed alone."""

import ast

import pytest

from support.helpers import ROOT


def imported_tests(source):
    names = []
    for statement in ast.walk(ast.parse(source)):
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            names += [f"{statement.module or ''}.{alias.name}" for alias in statement.names]
    return [name for name in names if any(part.startswith("test_") for part in name.split("."))]


@pytest.mark.parametrize(
    "source", ["import test_a", "from check.test_a import b", "def f():\n from . import test_a"]
)
def test_an_import_of_a_test_is_seen(source):
    assert imported_tests(source)


def test_nothing_imports_a_test():
    paths = [path for top in ("tests", "bench", "tools") for path in (ROOT / top).rglob("*.py")]
    assert len(paths) > 100
    assert {path: found for path in paths if (found := imported_tests(path.read_text()))} == {}
