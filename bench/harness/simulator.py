"""Launching any PTX on the simulator, through the CUDA driver interface that it exports."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
FINITE_BYTE = 0x3F  # Repeated, it is a number near 1 in every floating-point type.


class Totals(ctypes.Structure):
    """The start of xg_sim_totals, in src/core/base/simulator_control.h, and room for the rest."""

    _fields_ = (
        ("launches", ctypes.c_int64),
        ("blocks", ctypes.c_int64),
        ("threads", ctypes.c_int64),
        ("warp_instructions", ctypes.c_int64),
        ("thread_instructions", ctypes.c_int64),
        ("weighted_instructions", ctypes.c_int64),
        ("rest", ctypes.c_int64 * 128),
    )


class Control(ctypes.Structure):
    """The start of xg_sim_control_table."""

    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("get_settings", ctypes.c_void_p),
        ("set_settings", ctypes.c_void_p),
        ("get_counters", ctypes.CFUNCTYPE(None, ctypes.POINTER(Totals))),
        ("get_kernel_counters", ctypes.c_void_p),
        ("clear_counters", ctypes.CFUNCTYPE(None)),
    )


@dataclass(frozen=True)
class Launch:
    """Of a kernel that takes one pointer for each of its buffers."""

    ptx: str
    kernel: str
    grid: Sequence[int]
    block: Sequence[int]
    shared_bytes: int
    buffer_bytes: Sequence[int]


class Simulator:
    """An H100 that runs a sample of each launch's blocks. A process can have only one."""

    def __init__(self, build: Path, sampled_blocks: int) -> None:
        os.environ.update(XLA_GPU_SIM_ARCH="sm_90", XLA_GPU_SIM_SAMPLE=str(sampled_blocks))
        self._driver = ctypes.CDLL(str((build / "libxlagpu-sim.so").resolve()))
        self._driver.xg_sim_control.restype = ctypes.POINTER(Control)
        self._control = self._driver.xg_sim_control().contents
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.handle("cuDevicePrimaryCtxRetain", 0))

    def call(self, name: str, *arguments: object) -> None:
        result = self._driver[name](*arguments)
        if result != 0:
            sys.exit(f"the simulator's {name} failed with error {result}")

    def handle(self, name: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self.call(name, ctypes.pointer(handle), *arguments)
        return handle

    def weighted_instructions(self, launch: Launch) -> int:
        module = self.handle("cuModuleLoadData", launch.ptx.encode())
        function = self.handle("cuModuleGetFunction", module, launch.kernel.encode())
        self.call(
            "cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.shared_bytes
        )
        buffers = []
        for size in map(ctypes.c_size_t, launch.buffer_bytes):
            buffers.append(self.handle("cuMemAlloc_v2", size))
            self.call("cuMemsetD8Async", buffers[-1], FINITE_BYTE, size, None)
        table = (ctypes.c_void_p * len(buffers))(*(ctypes.addressof(item) for item in buffers))
        self._control.clear_counters()
        shape = (*launch.grid, *launch.block, launch.shared_bytes)
        self.call("cuLaunchKernel", function, *shape, None, table, None)
        self.call("cuStreamSynchronize", None)
        totals = Totals()
        self._control.get_counters(totals)
        for buffer in buffers:
            self.call("cuMemFree_v2", buffer)
        self.call("cuModuleUnload", module)
        return int(totals.weighted_instructions)
