"""Prints the coefficients of the two polynomials behind erf in src/sim/kernels/elementary.h."""

from collections.abc import Callable
from typing import Any

import mpmath as mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

mp.mp.dps = 60


def fit(
    target: Callable[[Any], Any], weight: Callable[[Any], Any], low: float, high: float, count: int
) -> None:
    """Weighted least squares on Chebyshev nodes, which comes close to the minimax polynomial."""
    nodes = [low + (high - low) * (1 + mp.cospi((i + 0.5) / 128)) / 2 for i in range(128)]
    powers = mp.matrix([[weight(x) * x**j for j in range(count)] for x in nodes])
    wanted = mp.matrix([weight(x) * target(x) for x in nodes])
    found = mp.lu_solve(powers, wanted)
    print(f"/* error {float(mp.norm(powers * found - wanted, mp.inf)):.1e} */")
    print(", ".join(repr(float(c)) for c in found))


if __name__ == "__main__":
    fit(lambda s: mp.erf(mp.sqrt(s)) / mp.sqrt(s) - 1, lambda s: 1, 0, 1, 12)
    fit(lambda t: mp.log(mp.erfc(t + 1)), lambda t: mp.erfc(t + 1), 0, 5, 18)
