"""Runs one function on this backend and on another of JAX's."""

import dataclasses
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from xla_gpu import PLATFORM


@dataclasses.dataclass(frozen=True)
class Timing:
    platform: str
    compile_seconds: float  # Without JAX's tracing, which both backends share.
    run_seconds: float  # By the host's clock, with runs queued back to back.
    is_simulated: bool  # If so, `run_seconds` says nothing of a GPU.


@dataclasses.dataclass(frozen=True)
class Comparison:
    ours: Timing
    theirs: Timing
    # For each result, by its path: the norm of the difference over the norm of theirs, or for
    # integers the share that differs. Infinite if NaNs or infinities are in other places.
    differences: dict[str, float]

    def __str__(self) -> str:
        lines = [
            f"{timing.platform:8} compiles in {1e3 * timing.compile_seconds:8.1f} ms, runs in "
            f"{1e6 * timing.run_seconds:10.1f} us{' (on the simulator)' * timing.is_simulated}"
            for timing in (self.ours, self.theirs)
        ]
        if self.differences:
            worst = max(self.differences, key=self.differences.__getitem__)
            lines.append(f"largest difference: {self.differences[worst]:.2g}, in {worst}")
        return "\n".join(lines)


def compare(
    function: Callable[..., Any], *arguments: Any, against: str | None = None, runs: int = 20
) -> Comparison:
    """Compiles and times `function(*arguments)` on one device of each backend.

    The other backend is `against`: by default JAX's CUDA plugin, or without that the CPU.
    """
    if runs < 1:
        raise ValueError(f"runs must be at least 1, and is {runs}")
    ours, actual = _run(PLATFORM, function, arguments, runs)
    theirs, expected = _run(against or _default_peer(), function, arguments, runs)
    pairs = zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True)
    differences = {
        f"result{jax.tree_util.keystr(path)}": _difference(_on_host(a), _on_host(b))
        for (path, a), b in pairs
    }
    return Comparison(ours, theirs, differences)


def _default_peer() -> str:
    try:
        jax.local_devices(backend="cuda")
    except RuntimeError:
        return "cpu"
    return "cuda"


def _run(
    platform: str, function: Callable[..., Any], arguments: tuple[Any, ...], runs: int
) -> tuple[Timing, Any]:
    device = jax.local_devices(backend=platform)[0]
    arguments = jax.tree.map(lambda leaf: _move(leaf, device), arguments)
    with jax.default_device(device):
        lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_seconds = time.perf_counter() - start
    results = jax.block_until_ready(compiled(*arguments))

    def time_runs() -> float:
        start = time.perf_counter()
        for _ in range(runs):
            last = compiled(*arguments)
        jax.block_until_ready(last)
        return (time.perf_counter() - start) / runs

    run_seconds = statistics.median(time_runs() for _ in range(3))
    is_simulated = "simulator" in device.client.platform_version
    return Timing(platform, compile_seconds, run_seconds, is_simulated), results


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _move(leaf: Any, device: Any) -> Any:
    """Through the host, since backends do not copy to each other."""
    if _is_key(leaf):
        data = jax.device_put(_on_host(leaf), device)
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(leaf))
    return jax.device_put(_on_host(leaf) if isinstance(leaf, jax.Array) else leaf, device)


def _on_host(leaf: Any) -> np.ndarray[Any, Any]:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _difference(actual: np.ndarray[Any, Any], expected: np.ndarray[Any, Any]) -> float:
    if not jax.dtypes.issubdtype(expected.dtype, np.inexact):
        return np.count_nonzero(actual != expected) / max(1, expected.size)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    a, b = actual.astype(wide).ravel(), expected.astype(wide).ravel()
    finite = np.isfinite(a) & np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return float("inf")
    error, scale = np.linalg.norm(a[finite] - b[finite]), np.linalg.norm(b[finite])
    return float(error / scale if scale else error)
