"""Checks that each folder includes only folders on lower rows (docs/architecture.md)."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROWS = [
    "base",
    "tensor",
    "model io",
    "sim edit align inputs",
    "engine",
    "check trace eval diff",
    "report",
    "api",
    "cli",
]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders.split()}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(path: Path, src: Path) -> str | None:
    return path.relative_to(src).parts[0] if path.is_relative_to(src) else None


def objection(user: str | None, used: str | None) -> str | None:
    """Each is a folder of src/, or None for what is outside it, such as the public headers."""
    if used is None or used == user:
        return None
    if user is None:
        return "a public header includes only public headers"
    if user == "cli":
        return "src/cli uses only the public API"
    if ROW_OF.get(used, len(ROWS)) >= ROW_OF[user]:
        return f"src/{used} is not on a lower row than src/{user}"
    return None


def problems(root: Path) -> Iterator[str]:
    src = root / "src"
    for path in sorted([*src.rglob("*.*"), *root.glob("include/**/*.h")]):
        user = folder_of(path, src)
        if user is not None and user not in ROW_OF:
            yield f"{path.relative_to(root)}: src/{user} has no row in tools/check_layers.py"
            continue
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            places = [(folder / match[1]).resolve() for folder in (path.parent, src)]
            found = next((place for place in places if place.is_file()), None)
            if found and (why := objection(user, folder_of(found, src))):
                yield f"{path.relative_to(root)}:{number}: includes {match[1]}, but {why}"


if __name__ == "__main__":
    checkout = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    sys.exit("\n".join(problems(checkout.resolve())) or 0)
