"""Runs HLO modules under xla-gpu and under JAX's XLA, in one process and on the same arguments,
and prints a Markdown table of their times. XLA has its default flags, autotuning among them.

With --device=sim, JAX runs on the processor, which only shows that this script works.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import statistics
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib import _jax, xla_client
from timing import Timing, measure

BACKENDS = {"cuda": 1, "sim": 2}  # As xg_backend has them.
COMPILING_THREADS = 8


class Ours:
    """What contender.c holds."""

    def __init__(self, library: ctypes.CDLL, device: str, module: Path, executable: Path) -> None:
        self.library, self.handle = library, ctypes.c_void_p()
        paths = bytes(module), bytes(executable)
        try:
            self.call("open", BACKENDS[device], *paths, ctypes.byref(self.handle))
        except RuntimeError:
            self.close()
            raise

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, f"xg_contender_{name}")(*arguments):
            raise RuntimeError(self.library.xg_status_message(ctypes.c_void_p(status)).decode())

    def close(self) -> None:
        self.library.xg_contender_close(self.handle)

    def run(self) -> None:
        self.call("run", self.handle)

    def wait(self) -> None:
        self.call("wait", self.handle)

    def argument(self, index: int, shape: Any) -> Any:
        array = np.empty(shape.dimensions(), shape.numpy_dtype())
        address = self.library.xg_contender_argument(self.handle, index)
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
        return array

    def donation(self, index: int) -> int:
        return int(self.library.xg_contender_donation(self.handle, index))

    def result(self, index: int, like: Any) -> Any:
        array = np.empty(like.shape, like.dtype)
        address = ctypes.c_void_p(array.ctypes.data)
        self.call("read", self.handle, index, address, ctypes.c_size_t(array.nbytes))
        return array


def load_library(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    library.xg_status_message.restype = ctypes.c_char_p
    for name in ("open", "run", "wait", "read", "argument"):
        getattr(library, f"xg_contender_{name}").restype = ctypes.c_void_p
    return library


@dataclass(frozen=True)
class Compilation:
    executable: Any
    parameters: list[Any]  # Their shapes.
    seconds: float


def compile_with_xla(path: Path) -> Compilation:
    """JAX has no public way to compile HLO text."""
    start, device = time.perf_counter(), jax.devices()[0]
    proto = xla_client.hlo.hlo_module_from_text(path.read_text()).as_serialized_hlo_module_proto()
    computation = xla_client.XlaComputation(proto)
    with mlir.make_ir_context():
        module = mlir.ir.Module.parse(_jax.mlir.xla_computation_to_mlir_module(computation))
    executable = device.client.compile_and_load(
        module, xla_client.DeviceList((device,)), xla_client.CompileOptions()
    )
    parameters = computation.program_shape().parameter_shapes()
    return Compilation(executable, parameters, time.perf_counter() - start)


class Xla:
    """As with ours, a donated argument is replaced by its result from one run to the next."""

    def __init__(self, compilation: Compilation, ours: Ours) -> None:
        shapes = list(enumerate(compilation.parameters))
        self.executable = compilation.executable
        self.arguments = [jax.device_put(ours.argument(i, shape)) for i, shape in shapes]
        self.donations = {i: ours.donation(i) for i, _ in shapes if ours.donation(i) >= 0}
        self.results: list[Any] = []

    def run(self) -> None:
        self.results = self.executable.execute(self.arguments)
        for argument, result in self.donations.items():
            self.arguments[argument] = self.results[result]

    def wait(self) -> None:
        self.results[0].block_until_ready()


def difference(ours: Any, theirs: Any) -> float:
    """The norm of the difference over that of XLA's result; of integers, the share that differs."""
    if theirs.dtype.kind in "biu":
        return float(np.mean(ours != theirs))
    wide = np.promote_types(theirs.dtype if theirs.itemsize > 2 else np.float32, np.float32)
    ours, theirs = ours.astype(wide), theirs.astype(wide)
    finite = np.isfinite(theirs)
    if not np.array_equal(finite, np.isfinite(ours)):
        return float("inf")
    size = float(np.linalg.norm(theirs[finite]))
    return float(np.linalg.norm(ours[finite] - theirs[finite])) / max(size, 1e-30)


@dataclass(frozen=True)
class Race:
    ours: Timing
    xla: Timing
    difference: float  # Of the worst result.

    def ratios(self) -> tuple[float, float]:
        """XLA's time over ours: as JAX runs it, and with no gaps between its kernels."""
        best = min(self.xla.seconds, self.xla.kernel_seconds or self.xla.seconds)
        return self.xla.seconds / self.ours.seconds, best / self.ours.seconds


def race(ours: Ours, compilation: Compilation, has_profiler: bool) -> Race:
    xla = Xla(compilation, ours)
    for contender in (ours, xla):
        contender.run()
        contender.wait()
    differences = [
        difference(ours.result(index, result), np.array(result))
        for index, result in enumerate(xla.results)
        if result.size
    ]
    return Race(
        measure(ours, has_profiler), measure(xla, has_profiler), max(differences, default=0)
    )


def describe(outcome: Race, on_gpu: bool) -> str:
    if not on_gpu:
        return f"- | - | - | - | {outcome.difference:.2g}"
    ratio, gapless = outcome.ratios()
    second = "-" if outcome.xla.kernel_seconds is None else f"{gapless:.2f}"
    times = f"{outcome.xla.seconds * 1e3:.4g} | {outcome.ours.seconds * 1e3:.4g}"
    return f"{times} | {ratio:.2f} | {second} | {outcome.difference:.2g}"


def find_profiler() -> bool:
    try:
        import torch
    except ImportError:
        return False
    return bool(torch.cuda.is_available())


def compile_all(modules: list[Path], seconds: float) -> dict[Path, Future[Compilation]]:
    """All before any is timed, since autotuning runs kernels."""
    pool = ThreadPoolExecutor(COMPILING_THREADS)
    futures = {path: pool.submit(compile_with_xla, path) for path in modules}
    wait(futures.values(), seconds)
    pool.shutdown(wait=False, cancel_futures=True)
    return futures


def race_all(options: argparse.Namespace, has_profiler: bool) -> list[Race]:
    library, outcomes = load_library(options.library), []
    compilations = compile_all(options.modules, options.compile_seconds)
    for path in options.modules:
        future = compilations.pop(path)
        if future.cancelled() or not future.done():
            print(f"| {path.stem} | XLA did not compile it in {options.compile_seconds:g} s |")
            continue
        try:
            compilation, saved = future.result(), options.executables / f"{path.stem}.xge"
            with closing(Ours(library, options.device, path, saved)) as ours:
                outcomes.append(race(ours, compilation, has_profiler))
        except RuntimeError as error:
            print(f"| {path.stem} | failed: {str(error).splitlines()[0][:200].replace('|', ' ')} |")
            continue
        figures = describe(outcomes[-1], options.device == "cuda")
        print(f"| {path.stem} | {figures} | {compilation.seconds * 1e3:.0f} |")
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", type=Path)
    parser.add_argument("--device", choices=BACKENDS, required=True)
    parser.add_argument("--library", type=Path, required=True, help="built from contender.c")
    parser.add_argument("--executables", type=Path, required=True, help="has each NAME.xge")
    parser.add_argument("--compile-seconds", type=float, required=True, help="for XLA, in all")
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    jax.config.update("jax_platforms", "cuda" if on_gpu else "cpu")
    jax.config.update("jax_enable_x64", True)
    has_profiler = on_gpu and find_profiler()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}.")
    if on_gpu and not has_profiler:
        print("Without PyTorch's profiler, a time is only the mean of queued runs.")
    print("\n| Workload | XLA, ms | Ours, ms | XLA / ours | With no gaps | Difference |", end="")
    print(" XLA's compile, ms |\n|---|--:|--:|--:|--:|--:|--:|")
    outcomes = race_all(options, has_profiler)
    if on_gpu and outcomes:
        ratios = zip(*(outcome.ratios() for outcome in outcomes), strict=True)
        ratio, gapless = (statistics.geometric_mean(column) for column in ratios)
        second = f"{gapless:.2f}" if has_profiler else "-"
        print(f"| Geometric mean of {len(outcomes)} | | | {ratio:.2f} | {second} | | |")
    sys.stdout.flush()
    os._exit(0)  # Python would wait for a compilation that was given up on.


if __name__ == "__main__":
    main()
