"""Lowers JAX's functions for CUDA and for the CPU, and finds those that xla-gpu-run refuses.

With --check it also runs each, and compares with JAX's CPU backend. It needs JAX, and to see the
calls that a machine with a GPU would get, JAX's CUDA plugin, but neither a GPU nor CUDA.
"""

from __future__ import annotations

import argparse
import collections
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from cases import Case, find_cases

# What docs/support.md lists as refused.
UNSUPPORTED = re.compile(r'call "\w*callback')
# Their results have open signs, are rounding errors, or are not defined for the guessed arguments.
ARBITRARY = re.compile(
    r"linalg\.(eigh|svd|null_space|orth)$|linalg.cholesky_update|lstsq|empty|token|rng_uniform|rng_bit_gen"
)


def lowerings(case: Case) -> Iterator[tuple[str, str]]:
    """Each distinct text, by its platform."""
    traced = jax.jit(case.function, keep_unused=True).trace(*case.arguments)
    texts: dict[str, str] = {}
    for platform in ("cpu", "cuda"):
        try:
            lowered = traced.lower(lowering_platforms=(platform,))
            texts.setdefault(lowered.as_text(dialect="hlo"), platform)
        except Exception:  # JAX itself does not have the function for this platform or type.
            continue
    return ((platform, text) for text, platform in texts.items())


def reference(case: Case) -> list[Any]:
    """Empty if there is none."""
    try:
        leaves = jax.tree.leaves(jax.jit(case.function)(*case.arguments))
        return [] if ARBITRARY.search(case.name) else [np.asarray(leaf) for leaf in leaves]
    except Exception:  # The CPU backend lacks it, or NumPy lacks its type.
        return []


def agrees(actual: Any, expected: Any) -> bool:
    if not np.issubdtype(expected.dtype, np.inexact):
        return bool(actual.tobytes() == expected.tobytes())
    tolerance = float(np.finfo(expected.dtype).eps) ** 0.5
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(actual, expected, tolerance, tolerance * scale / 8, equal_nan=True))


def try_text(build: Path, case: Case, text: str, expected: list[Any]) -> tuple[str, str]:
    """Returns an outcome, and for a failure, what went wrong."""
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(inputs, *case.arguments)
        flags = [f"--inputs={inputs}", f"--output={outputs}"] if expected else ["--emit=ptx"]
        words = [str(build / "xla-gpu-run"), "-", "--no-cache", "--matmul-precision=highest"]
        ended = subprocess.run(words + flags, input=text, capture_output=True, text=True)
        if ended.returncode:
            is_known = UNSUPPORTED.search(ended.stderr)
            return ("unsupported", "") if is_known else ("refused", ended.stderr[:200].strip())
        if not expected:
            return "compiled", ""
        with np.load(outputs) as results:
            for number, (actual, wanted) in enumerate(zip(results.values(), expected, strict=True)):
                if not agrees(actual, wanted):
                    return (
                        "differs",
                        f"result {number} is {actual.ravel()[:4]}, not {wanted.ravel()[:4]}",
                    )
    return "agrees", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the names of the cases")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--dtype", type=np.dtype, default="float32", help="of the arguments")
    parser.add_argument("--check", action="store_true", help="run, and compare the results")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", options.dtype in (np.float64, np.complex128))
    outcomes: collections.Counter[str] = collections.Counter()
    for case in find_cases(options.dtype, re.compile(options.only).search):
        expected = reference(case) if options.check else []
        for platform, text in lowerings(case):
            outcome, reason = try_text(options.build, case, text, expected)
            outcomes[outcome] += 1
            if reason:
                print(f"{case.name} for {platform} {outcome}: {reason}", flush=True)
    print(f"JAX {jax.__version__}:", ", ".join(f"{n} {word}" for word, n in outcomes.items()))
    return 1 if outcomes["refused"] or outcomes["differs"] else 0


if __name__ == "__main__":
    sys.exit(main())
