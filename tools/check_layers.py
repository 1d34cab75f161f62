"""Checks that each folder includes only folders on lower rows (docs/internals/architecture.md), and
that only src/os calls the platform."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROWS = [
    "os",
    "base",
    "tensor",
    "model io detect",
    "sim edit align",
    "inputs",
    "engine",
    "check trace eval diff",
    "fix conform decode",
    "report",
    "api",
    "cli",
]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders.split()}
# The same inside a folder. "" is the folder's own headers; its own .c files may use all its rooms.
ROOMS = {
    "check": [["limits"], [""], ["explain"], ["pairing", "runtime"], ["precision"], ["sources"]],
    "fix": [[""], ["mixed", "quantised"], ["cures"]],
    "engine": [[""], ["remote"], ["ort", "external"]],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
PLATFORM_HEADER = re.compile(
    r"(sys|linux|asm|arpa|netinet)/.*"
    r"|(dirent|dlfcn|fcntl|ftw|glob|libgen|link|malloc|poll|pthread|pwd|sched|semaphore|signal"
    r"|spawn|termios|threads|time|unistd)\.h"
)
# These need none of those headers: the C library's own declare them, or os/thread.h lets them in.
PLATFORM_CALL = re.compile(
    r"\b(pthread_\w+|sched_\w+|clock_gettime|nanosleep|realpath|mko?s?temps?|mkdtemp|setenv"
    r"|posix_memalign|fdopen|fileno|popen|system)\("
)
# The command cannot reach src/os. It needs its terminal and its signals, and looks at the place of
# --html before a long job.
PLATFORM_USERS = ("src/os/", "src/cli/console.c", "src/cli/page_flag.c")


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


def room_objection(user: Path, used: Path) -> str | None:
    """Both are paths from src/."""
    folder = user.parts[0]
    if folder not in ROOMS or used.parts[0] != folder:
        return None
    row_of = {room: row for row, rooms in enumerate(ROOMS[folder]) for room in rooms}
    ours, theirs = (path.parts[1] if len(path.parts) > 2 else "" for path in (user, used))
    if ours not in row_of:
        return f"src/{folder}/{ours} has no row in tools/check_layers.py"
    if ours == theirs or (not ours and user.suffix == ".c"):
        return None
    if row_of.get(theirs, len(row_of)) >= row_of[ours]:
        return f"src/{folder}/{theirs} is not on a lower row than src/{folder}/{ours}"
    return None


def platform_use(line: str) -> str | None:
    if included := INCLUDE.match(line):
        return included[1] if PLATFORM_HEADER.fullmatch(included[1]) else None
    return called[1] if (called := PLATFORM_CALL.search(line)) else None


def problems(root: Path) -> Iterator[str]:
    src = root / "src"
    for path in sorted([*src.rglob("*.*"), *root.glob("include/**/*.h")]):
        user = folder_of(path, src)
        if user is not None and user not in ROW_OF:
            yield f"{path.relative_to(root)}: src/{user} has no row in tools/check_layers.py"
            continue
        may_call_platform = path.relative_to(root).as_posix().startswith(PLATFORM_USERS)
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
            if not may_call_platform and (used := platform_use(line)):
                yield f"{path.relative_to(root)}:{number}: {used} is the platform's; use src/os"
            if not (match := INCLUDE.match(line)):
                continue
            places = [(folder / match[1]).resolve() for folder in (path.parent, src)]
            found = next((place for place in places if place.is_file()), None)
            why = found and objection(user, folder_of(found, src))
            if found and user and not why and found.is_relative_to(src):
                why = room_objection(path.relative_to(src), found.relative_to(src))
            if why:
                yield f"{path.relative_to(root)}:{number}: includes {match[1]}, but {why}"


if __name__ == "__main__":
    checkout = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    sys.exit("\n".join(problems(checkout.resolve())) or 0)
