"""Times what eager JAX feels, on the plugin and on JAX's other backends.

Each backend gets fresh processes: one with an empty disk cache, and one that finds it filled. All
times are the host's. On the simulator, a call and a first step include simulating the kernels.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.table import print_table

ROOT = Path(__file__).resolve().parent.parent
OPERATIONS = ("add", "multiply", "maximum", "divide", "exp", "tanh", "sqrt", "sum", "transpose")
SHAPES = ((7, 5), (64, 128), (1024, 1024))
CALLS = 2000


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def time_compiling() -> dict[str, float]:
    """Medians over programs of one operation: all of `compile()`, and the backend's part of it."""
    import jax
    from jax._src import compiler

    inner: list[float] = []
    compile_and_load = compiler.backend_compile_and_load

    def timed_compile_and_load(*arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        executable = compile_and_load(*arguments, **keywords)
        inner.append(time.perf_counter() - start)
        return executable

    compiler.backend_compile_and_load = timed_compile_and_load
    outer = []
    for name in OPERATIONS:
        function = getattr(jax.numpy, name)
        for shape in SHAPES:
            operands = [jax.ShapeDtypeStruct(shape, "float32")] * (1 + (name in OPERATIONS[:4]))
            outer.append(timed(jax.jit(function).lower(*operands).compile))
    return {"compile": statistics.median(outer), "backend": statistics.median(inner)}


def time_calls() -> float:
    import jax

    add, x = jax.jit(jax.numpy.add), jax.numpy.ones(4)

    def call_many() -> None:
        for _ in range(CALLS):
            y = add(x, x)
        y.block_until_ready()

    return min(timed(call_many) for _ in range(5)) / CALLS


def time_first_step() -> float:
    """From after the imports to the end of one step of the example, with its initialization."""
    import jax

    sys.path.append(str(ROOT / "examples"))
    import train_flax

    jax.devices()
    return timed(lambda: train_flax.main(1))


def measure(platform: str, cache: str) -> dict[str, float]:
    settings = {"JAX_PLATFORMS": platform, "XLA_GPU_CACHE_DIR": cache}
    command = [sys.executable, "-B", __file__, "--child"]
    output = subprocess.check_output(command, env=os.environ | settings, text=True)
    figures: dict[str, float] = json.loads(output.splitlines()[-1])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", default=["xlagpu", "cpu"])
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps({"step": time_first_step(), "call": time_calls(), **time_compiling()}))
        return
    rows = []
    for platform in options.platforms:
        with tempfile.TemporaryDirectory() as cache:
            for state in ("empty", "filled") if platform == "xlagpu" else ("none",):
                f = measure(platform, cache)
                figures = (1e3 * f["compile"], 1e3 * f["backend"], 1e6 * f["call"], f["step"])
                rows.append([platform, state, *(f"{figure:.2f}" for figure in figures)])
    titles = ["Backend", "Disk cache", "compile(), ms", "Backend's part, ms", "Call, us"]
    print_table([*titles, "First step, s"], rows, text_columns=2)


if __name__ == "__main__":
    main()
