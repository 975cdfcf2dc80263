"""Python callbacks: `jax.debug`, `pure_callback`, `io_callback` and checkify's checks.

JAX lowers them as it does for CUDA, to a custom call with an index. jaxlib shows the functions
behind those indices only to its own backends, so here an index is a key to a table of the process.
The executable keeps its functions alive, and the table does not.
"""

import itertools
import re
import weakref
from collections.abc import Callable
from typing import Any

import jax.interpreters.mlir
import ml_dtypes
import numpy as np
from jax._src import callback as jax_callback

from xla_gpu import PLATFORM, library
from xla_gpu.lowering import ModuleForCuda

TARGETS = (b"xla_ffi_python_gpu_callback", b"xla_ffi_partitioned_python_gpu_callback")
# In the order of xg_element_type, which starts at one.
ELEMENT_NAMES = """bool int2 int4 int8 int16 int32 int64 uint2 uint4 uint8 uint16 uint32 uint64
    float16 bfloat16 float32 float64 complex64 complex128 float4_e2m1fn float8_e3m4 float8_e4m3
    float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"""
DTYPES = dict(
    enumerate((np.dtype(getattr(ml_dtypes, name, name)) for name in ELEMENT_NAMES.split()), 1)
)

_functions: weakref.WeakValueDictionary[int, Callable[..., Any]] = weakref.WeakValueDictionary()
_indices = itertools.count()


class _Numbering:
    """Stands in for a module's list of callbacks, whose length gives JAX the newest one's index."""

    def __init__(self, callbacks: list[Any]) -> None:
        self.callbacks = callbacks
        self.index = next(_indices)

    def append(self, function: Callable[..., Any]) -> None:
        self.callbacks.append(function)
        _functions[self.index] = function

    def __len__(self) -> int:
        return self.index + 1


class _ModuleForOneCallback(ModuleForCuda):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.host_callbacks = _Numbering(module.host_callbacks)
        self.add_host_callback = self.host_callbacks.append


def _read(buffer: int, stream: int) -> np.ndarray[Any, Any]:
    form = library.load().xg_buffer_type(buffer)
    array = np.empty(form.dimensions[: form.rank], DTYPES[form.element])
    library.check(library.load().xg_buffer_read(buffer, array.ctypes.data, array.nbytes, stream))
    array.flags.writeable = False
    return array


def _write(buffer: int, stream: int, value: Any) -> None:
    array = np.asarray(value, order="C")
    library.check(library.load().xg_buffer_write(buffer, array.ctypes.data, array.nbytes, stream))


def _serve(pointer: Any) -> None:
    frame = pointer.contents
    index = re.search(rb"\bindex = (\d+)", frame.backend_config)
    function = _functions.get(int(index[1])) if index else None
    if function is None:
        raise LookupError("the callback belongs to another process, or to a function that is gone")
    operands = [_read(buffer, frame.stream) for buffer in frame.operands[: frame.operand_count]]
    if not operands:  # Its effects too come after the work ahead of it.
        library.check(library.load().xg_stream_synchronize(frame.device, frame.stream))
    for buffer, value in zip(frame.results[: frame.result_count], function(*operands), strict=True):
        _write(buffer, frame.stream, value)


_SERVER = library.CallbackServer(library.replying(_serve, "error calling callback"))


def install() -> None:
    for target in TARGETS:
        library.check(library.load().xg_pjrt_serve_callbacks(target, _SERVER))
    emit = jax_callback.emit_python_callback

    def emit_here_too(ctx: Any, *arguments: Any, **options: Any) -> Any:
        if tuple(ctx.module_context.platforms) == (PLATFORM,):
            ctx = ctx.replace(module_context=_ModuleForOneCallback(ctx.module_context))
        return emit(ctx, *arguments, **options)

    jax_callback.emit_python_callback = jax.interpreters.mlir.emit_python_callback = emit_here_too
