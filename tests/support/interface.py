"""The public interface of a checkout, as lines of text, for tests/api/test_released.py.

At a release, `python -m support.interface` in tests/ writes them to tests/api/released.
"""

import ctypes
import inspect
import re
import shlex
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path

from support.helpers import BUILD, ROOT, cli
from support.sample_reports import sample_reports

RELEASED = ROOT / "tests/api/released"
HEADERS = ROOT / "include"
MODULES = ("onnxprobe", "onnxprobe.compat", "onnxprobe.testing", "onnxprobe.torch")


def released(part):
    return (RELEASED / f"{part}.txt").read_text().splitlines()


# C: "HEADER: DECLARATION", and "HEADER: CONSTANT = VALUE".


def c_declarations():
    for header in sorted(HEADERS.glob("onnxprobe/*.h")):
        text = re.sub(r"/\*.*?\*/|^#.*?$", "", header.read_text(), flags=re.S | re.M)
        found = re.findall(r"\bOXP_\w+ = \d+", text)
        found += re.findall(r"OXP_API (?:OXP_CHECKED )?([^;]+)", text)
        found += re.findall(r"typedef [^;{]+(?=;)", text)
        yield from (f"{header.name}: {' '.join(line.split())}" for line in found)


def _declared_name(declaration):
    return re.search(r"\w+(?=\)?\(|$)", declaration)[0]


def _c_probe(declaration):
    """C that compiles only after the same declaration: it uses the name, then declares it again."""
    if " = " in declaration:
        return f'_Static_assert({declaration.replace("=", "==")}, "");'
    name = _declared_name(declaration)
    return f"__typeof__({name}) *use_of_{name}; {declaration};"


def broken_in_c(lines, headers=HEADERS):
    """The lines that the headers no longer declare so. The compiler judges."""
    broken = []
    for header in dict.fromkeys(line.partition(": ")[0] for line in lines):
        own = [line for line in lines if line.startswith(f"{header}: ")]
        probes = [_c_probe(line.partition(": ")[2]) for line in own]
        source = "\n".join([f"#include <onnxprobe/{header}>", *probes])
        words = ["cc", "-std=c11", "-fsyntax-only", "-I", headers, "-xc", "-"]
        done = subprocess.run(words, input=source, capture_output=True, text=True, check=False)
        numbers = {int(n) for n in re.findall(r"<stdin>:(\d+):\d+: error", done.stderr)}
        if done.returncode:
            broken += [line for n, line in enumerate(own, 2) if n in numbers] or own
    return broken


def not_exported(lines, library=BUILD / "libonnxprobe.so.0"):
    shared = ctypes.CDLL(library)
    functions = [line for line in lines if "(" in line and ": typedef " not in line]
    return [line for line in functions if not hasattr(shared, _declared_name(line))]


# The command: "COMMAND", "COMMAND --FLAG [VALUE]", "COMMAND --FLAG -F" and "COMMAND --FLAG=CHOICE".


def command_lines():
    """From the fish completion, which is made from the parser's own tables."""
    for line in cli("completion", "fish").stdout.splitlines():
        if not line.startswith("complete "):
            continue
        words = shlex.split(line.partition(" -d ")[0])
        after = dict(zip(words, [*words[1:], ""], strict=True))
        if after.get("-n") == "__fish_use_subcommand":
            yield after["-a"] if "-a" in after else f"--{after['-l']}"
        elif "-l" in after:
            flag = f"{after['-n'].split()[-1]} --{after['-l']}"
            yield flag + " VALUE" * ("-r" in after or "-x" in after)
            yield from [f"{flag} -{after['-s']}"] if "-s" in after else []
            if "-x" in after and "(" not in after.get("-a", ""):
                yield from (f"{flag}={choice}" for choice in after.get("-a", "").split())


# Python: "NAME", "NAME(PARAMETERS)" and "CLASS is BASE".


def _bare_signature(function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(parameters)).replace("<factory>", "...")


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("onnxprobe")


def _class_lines(path, cls):
    bases = [base.__name__ for base in cls.__mro__[1:-1]]
    yield from (f"{path} is {base}" for base in bases if not base.startswith("_"))
    members = {}
    for base in filter(_is_ours, reversed(cls.__mro__)):
        stored = re.findall(r"self\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(base))
        members |= dict.fromkeys([*stored, *inspect.get_annotations(base)]) | dict(vars(base))
    for name, member in members.items():
        is_special = name.endswith("__") and inspect.isfunction(member) and name != "__repr__"
        if name.startswith("_") and not is_special:
            continue
        if name == "__init__" and {"handle", "pointer"} & {*inspect.signature(member).parameters}:
            continue  # only the package can make these
        yield f"{path}.{name}{_bare_signature(member) if inspect.isfunction(member) else ''}"
        if isinstance(member, property) and member.fset:
            yield f"{path}.{name} is settable"


def python_lines():
    for module in map(import_module, MODULES):
        for name, thing in vars(module).items():
            path = f"{module.__name__}.{name}"
            home = getattr(thing, "__module__", "")
            is_own = home == module.__name__ or home.startswith(f"{module.__name__}._")
            if name == "__version__":
                yield path
            elif is_own and not name.startswith("_"):
                is_class = inspect.isclass(thing)
                yield from (
                    _class_lines(path, thing) if is_class else [path + _bare_signature(thing)]
                )


def _parameters(text):
    return list(inspect.signature(eval(f"lambda {text[:-1]}: None")).parameters.values())


def accepts_the_calls_of(new, old):
    """Whether every call that fits the old parameters means the same under the new."""
    by_name = {p.name: p for p in new}
    for position, was in enumerate(old):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            kept = any(p.kind == was.kind for p in new)
        else:
            now = by_name.pop(was.name, None)
            kept = now is not None and was.default in (was.empty, now.default)
            kept = kept and now.kind in (was.kind, was.POSITIONAL_OR_KEYWORD)
            kept = kept and (was.kind == was.KEYWORD_ONLY or new.index(now) == position)
        if not kept:
            return False
    added = [p for p in by_name.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return all(p.default is not p.empty for p in added)


def broken_in_python(lines, current):
    signatures = {name: rest for name, _, rest in (line.partition("(") for line in current)}

    def holds(line):
        name, _, old = line.partition("(")
        if line in current or not signatures.get(name):
            return line in current
        return bool(old) and accepts_the_calls_of(_parameters(signatures[name]), _parameters(old))

    return [line for line in lines if not holds(line)]


# JSON: "COMMAND .KEY[].KEY", alone and with its type.

JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "bool"}


def json_keys(path, value):
    yield path
    if value is not None:
        yield f"{path} {JSON_TYPES.get(type(value), 'number')}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from json_keys(f"{path}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from json_keys(f"{path}[]", item)


def json_lines(folder):
    return {line for name, report in sample_reports(folder) for line in json_keys(name, report)}


def record():
    with tempfile.TemporaryDirectory() as folder:
        keys = json_lines(Path(folder))
    typed = {line.rpartition(" ")[0] for line in keys}
    parts = {
        "c": c_declarations(),
        "commands": command_lines(),
        "python": sorted(python_lines()),
        "json": sorted(keys - typed),
    }
    for part, lines in parts.items():
        (RELEASED / f"{part}.txt").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    import conftest  # noqa: F401 (it points the package at the build)

    record()
