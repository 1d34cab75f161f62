"""The page of a check of 10,000 nodes, on two links: its size, and the time until it is drawn.

It should stay under 5 MB and 2 seconds. No other tool writes such a page, so the check without
--html stands beside it.
"""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from common import ONNXPROBE, measure

NODES = 10_000
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def seconds_to_open(chromium: Any, path: Path) -> float:
    page = chromium.new_page()
    started = time.perf_counter()
    page.goto(path.as_uri())
    page.locator("#inspector .cells").first.wait_for()
    page.evaluate(PAINTED)
    seconds = time.perf_counter() - started
    page.close()
    return seconds


if __name__ == "__main__":
    from support import browser
    from support.page_cases import write_long_pair

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "report.html"
        command = [ONNXPROBE, *write_long_pair(Path(scratch), NODES)[0]]
        plain = measure(command, repeat=1, statuses=(1,))
        drawn = measure([*command, "--html", path], repeat=1, statuses=(1,))
        with browser.chromium() as chromium:
            opening = statistics.median(seconds_to_open(chromium, path) for _ in range(5))
        print(
            f"page of {NODES:,} nodes: {path.stat().st_size / 1e6:.2f} MB (goal: under 5),"
            f" drawn in {opening:.2f} s (goal: under 2); the check takes {drawn.seconds:.3g} s,"
            f" {drawn.seconds / plain.seconds:.2f} of its time without --html"
        )
