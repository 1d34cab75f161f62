"""Prints docs/reference/commands.md, from the man page that the command makes of its own table.

.venv/bin/python tools/commands_page.py build/onnxprobe > docs/reference/commands.md
"""

import re
import subprocess
import sys

HEAD = """# Commands and flags

<!-- Made by tools/commands_page.py. Do not edit. -->

`onnxprobe COMMAND --help` adds a description and examples."""
ESCAPES = {r"\-": "-", r"\(aq": "'", r"\(ti": "~", r"\&": "", r"\e": "\\"}


def plain(roff: str) -> str:
    text = re.sub(r"\\f[BIR]", "", roff)
    return re.sub("|".join(map(re.escape, ESCAPES)), lambda found: ESCAPES[found[0]], text)


def prose(roff: str) -> str:
    return re.sub(r"([*<_\[])", r"\\\1", plain(roff))


def flags(section: str) -> str:
    entries = re.findall(r"^\.TP\n(\\fB.*)\n(.*)", section, re.MULTILINE)
    return "\n".join(f"* `{plain(flag)}`: {prose(text)}" for flag, text in entries)


def command(section: str) -> str:
    name, usage, _, summary = section.split("\n")[:4]
    shared = re.findall(r"^Also takes the (\w+) OPTIONS", section, re.MULTILINE)
    links = ", ".join(f"[{group.lower()}](#{group.lower()}-options)" for group in shared)
    parts = [f"## {name}", f"    {plain(usage)}", f"{prose(summary)}.", flags(section)]
    return "\n\n".join(filter(None, [*parts, links and f"More options: {links}."]))


def page(onnxprobe: str) -> str:
    man = subprocess.check_output([onnxprobe, "help", "--man"], text=True)
    sections = dict(part.split("\n", 1) for part in man.split("\n.SH ")[1:])
    commands = map(command, sections["COMMANDS"].split(".SS ")[1:])
    groups = [
        f"## {title.capitalize()}\n\n{flags(section)}"
        for title, section in sections.items()
        if title.endswith(" OPTIONS")
    ]
    return "\n\n".join([HEAD, *commands, *groups])


if __name__ == "__main__":
    print(page(sys.argv[1]))
