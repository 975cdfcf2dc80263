"""Holds the clock to measured times of hand-written kernels that use wgmma and TMA.

FOLDER has the kernels, probes/gemm.cu and probes/attention.cu, and their times on an H200,
h200/recipes.txt, whose lines are "problem | macros | microseconds". Each form is compiled with
nvcc, and runs at full size as a sample.
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.machine_code import run_tool
from harness.simulator import MAX_DYNAMIC_SHARED_SIZE_BYTES, Simulator
from harness.table import print_table

MULTIPROCESSORS = 132
BFLOAT16, SWIZZLE_128_BYTES = 9, 3  # As cuda.h numbers them.
TOLERANCE = 0.15
NOISE = 1.05  # Times that were measured twice mostly differed by less.


@dataclass(frozen=True)
class Form:
    problem: str
    macros: dict[str, int]
    measured: float

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in re.findall(r"\d+(?:x\d+){2,}", self.problem)[0].split("x")]


@dataclass(frozen=True)
class Kernel:
    source: str
    macros: dict[str, int]
    grid: tuple[int, int]
    shared_bytes: int
    arguments: Sequence[Any]


def read_forms(path: Path) -> Iterator[Form]:
    for line in path.read_text().splitlines():
        if "CONSUMERS=" in line:
            problem, macros, time = (field.strip() for field in line.split("|")[:3])
            values = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", macros)}
            yield Form(problem, values, float(time.split()[0]))


def array(kind: Any, *values: int) -> Any:
    return (kind * len(values))(*values)


class Device(Simulator):
    """All arrays are of bf16, and all boxes are 64 elements wide."""

    def allocate(self, *sizes: int) -> ctypes.c_void_p:
        return self.handle("cuMemAlloc_v2", ctypes.c_size_t(2 * self.strides(sizes)[-1]))

    def upload(self, *integers: int) -> ctypes.c_void_p:
        words, address = array(ctypes.c_int, *integers), self.allocate(2 * len(integers))
        self.call("cuMemcpyHtoD_v2", address, words, ctypes.c_size_t(ctypes.sizeof(words)))
        return address

    @staticmethod
    def strides(sizes: Sequence[int]) -> list[int]:
        return list(itertools.accumulate(sizes, lambda stride, size: stride * size))

    def tensor_map(self, address: ctypes.c_void_p, sizes: Sequence[int], rows: int) -> Any:
        """Of a matrix, or else of the patches of a padded 3 x 3 filter. Innermost size first."""
        memory = ctypes.create_string_buffer(256)
        result = (ctypes.c_char * 128).from_buffer(memory, -ctypes.addressof(memory) % 128)
        strides = array(ctypes.c_uint64, *(2 * stride for stride in self.strides(sizes)))
        head = (result, BFLOAT16, len(sizes), address, array(ctypes.c_uint64, *sizes), strides)
        tail = (array(ctypes.c_uint32, *[1] * len(sizes)), 0, SWIZZLE_128_BYTES, 0, 0)
        if len(sizes) == 2:
            self.call("cuTensorMapEncodeTiled", *head, array(ctypes.c_uint32, 64, rows), *tail)
        else:
            corner = array(ctypes.c_int, -1, -1)
            self.call("cuTensorMapEncodeIm2col", *head, corner, corner, 64, rows, *tail)
        return result

    def microseconds(self, ptx: str, kernel: Kernel) -> float:
        """Of a launch that follows two of its kind."""
        module = self.handle("cuModuleLoadData", ptx.encode())
        function = self.handle("cuModuleGetFunction", module, b"kernel")
        self.call(
            "cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes
        )
        shape = (*kernel.grid, 1, 128 * (kernel.macros["CONSUMERS"] + 1), 1, 1, kernel.shared_bytes)
        table = array(ctypes.c_void_p, *map(ctypes.addressof, kernel.arguments))
        events = [self.handle("cuEventCreate", 0) for _ in range(3)]
        for event in events:
            self.call("cuLaunchKernel", function, *shape, None, table, None)
            self.call("cuEventRecord", event, None)
        self.call("cuCtxSynchronize")
        milliseconds = ctypes.c_float()
        self.call("cuEventElapsedTime_v2", ctypes.pointer(milliseconds), *events[1:])
        self.call("cuModuleUnload", module)
        return 1e3 * milliseconds.value


def attention(device: Device, form: Form) -> Kernel:
    batch, heads, length, head = form.sizes
    rows, sizes = 64 * form.macros["CONSUMERS"], (head, batch * heads * length)
    arrays = [device.allocate(*sizes) for _ in range(4)]
    maps = [device.tensor_map(arrays[i], sizes, box) for i, box in enumerate((64, 128, 128))]
    macros = {**form.macros, "HEAD": head, "CAUSAL": int("causal" in form.problem)}
    grid, shared_bytes = (-(-length // rows), batch * heads), (2 * rows + 1024) * head + 1100
    return Kernel("attention", macros, grid, shared_bytes, [device.upload(length), *arrays, *maps])


def product(device: Device, form: Form) -> Kernel:
    macros = dict(form.macros)
    if form.problem.startswith("convolution"):
        images, side, _, channels = form.sizes
        macros.update(SIDE=side, CHANNELS=channels)
        m, n, k = images * side * side, channels, 9 * channels
        first = [channels, side, side, images]
    else:
        m, n, k = form.sizes
        first = [k, m]
    rows, columns, stages = 64 * macros["CONSUMERS"], macros["TILE_N"], macros["STAGES"]
    shared_bytes = stages * (rows + columns) * 128 + 128 * rows + 16 * stages + 1024
    resident = 2 if rows == 64 and shared_bytes < 113000 else 1
    blocks = min(-(-m // rows) * -(-n // columns), resident * MULTIPROCESSORS)
    operands = [(first, rows), ([k, n], columns), ([n, m], 64)]
    arrays = [device.allocate(*sizes) for sizes, _ in operands]
    maps = [device.tensor_map(arrays[i], *operand) for i, operand in enumerate(operands)]
    arguments = [device.upload(m, n, k), *arrays, *maps]
    return Kernel("gemm", macros, (blocks, 1), shared_bytes, arguments)


def predict(device: Device, form: Form, folder: Path, cache: Path) -> float:
    kernel = (attention if form.problem.startswith("attention") else product)(device, form)
    macros = sorted(kernel.macros.items())
    path = cache / (
        "_".join([kernel.source, *(f"{name}{value}" for name, value in macros)]) + ".ptx"
    )
    if not path.exists():
        flags = [
            "-std=c++17",
            "-ptx",
            "-gencode=arch=compute_90a,code=compute_90a",
            "-o",
            str(path),
        ]
        definitions = [f"-D{name}={value}" for name, value in macros]
        run_tool("nvcc", *flags, *definitions, folder / "probes" / f"{kernel.source}.cu")
    return device.microseconds(path.read_text(), kernel)


def summarize(problem: str, times: Sequence[tuple[float, float]]) -> list[object]:
    """`times` are measured and predicted."""
    ratios = [predicted / measured for measured, predicted in times]
    pairs = [(x, y) for x, y in itertools.permutations(times, 2) if x[0] * NOISE < y[0]]
    chosen = min(times, key=lambda pair: pair[1])[0]
    return [
        problem,
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        sum(abs(ratio - 1) <= TOLERANCE for ratio in ratios),
        len(times),
        sum(faster[1] < slower[1] for faster, slower in pairs),
        len(pairs),
        f"{chosen / min(times)[0]:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--sample", type=int, default=8, help="blocks of each launch")
    options = parser.parse_args()
    os.environ.setdefault("XLA_GPU_SIM_MODEL", "h200")
    device, cache = Device(options.build, options.sample), options.build / "probes"
    cache.mkdir(exist_ok=True)
    times: dict[str, list[tuple[float, float]]] = {}
    for form in read_forms(options.folder / "h200" / "recipes.txt"):
        predicted = predict(device, form, options.folder, cache)
        times.setdefault(form.problem, []).append((form.measured, predicted))
    rows = [summarize(*item) for item in times.items()]
    totals = [sum(int(str(row[column])) for row in rows) for column in range(2, 6)]
    titles = ["problem", "predicted over measured", "within 15%", "of forms", "ranked rightly"]
    titles += ["of pairs", "its choice over the best"]
    print_table(titles, [*rows, ["all", "", *totals, ""]], text_columns=1)


if __name__ == "__main__":
    main()
