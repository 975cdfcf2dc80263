"""DLPack and the CUDA array interface, which JAX has only for the platforms that it names."""

import ctypes
from ctypes import c_void_p
from typing import Any

import jax
from jax._src import array, dlpack
from jax._src.typing import DLDeviceType

from xla_gpu import PLATFORM, library
from xla_gpu.registration import is_default_backend

CAPSULE_NAME = b"dltensor"
NO_SYNCHRONIZATION = -1  # The array API's stream for a consumer that orders the work itself.

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def _is_ours(x: Any) -> bool:
    devices = x.sharding.device_set
    return len(devices) == 1 and all(device.platform == PLATFORM for device in devices)


def _device_of(x: Any) -> tuple[Any, int]:
    (device,) = x.devices()
    return DLDeviceType.kDLCUDA, device.local_hardware_id


def _export(x: Any, stream: int | None) -> Any:
    tensor = c_void_p()
    if not stream:  # Zero names no one stream, so the host waits as it does for None.
        x.block_until_ready()
    waiting = None if stream == NO_SYNCHRONIZATION else stream
    address = x.unsafe_buffer_pointer()
    try:
        library.check(library.load().xg_pjrt_export_dlpack(address, waiting, ctypes.byref(tensor)))
    except RuntimeError as problem:
        raise BufferError(str(problem)) from None
    return _new_capsule(tensor, CAPSULE_NAME, library.load().xg_pjrt_destroy_capsule)


def _array_interface(x: Any) -> dict[str, Any]:
    if x.dtype.isbuiltin != 1 or x.sharding.memory_kind != "device":
        raise AttributeError("__cuda_array_interface__ is for NumPy's own types, on the device")
    is_read_only = True
    data = x.block_until_ready().unsafe_buffer_pointer(), is_read_only
    return {"shape": x.shape, "typestr": x.dtype.str, "data": data, "version": 2}


class _Platforms(dict[Any, str]):
    """A tensor of CUDA's comes to this platform where that is the default."""

    def __getitem__(self, kind: Any) -> str:
        is_ours = kind == DLDeviceType.kDLCUDA and is_default_backend()
        return PLATFORM if is_ours else super().__getitem__(kind)


def install() -> None:
    export, find_device = array.ArrayImpl.__dlpack__, array.ArrayImpl.__dlpack_device__

    def export_here_too(x: Any, *, stream: int | None = None, **options: Any) -> Any:
        if not _is_ours(x) or (options.get("dl_device") or _device_of(x)) != _device_of(x):
            return export(x, stream=stream, **options)
        return _export(jax.numpy.copy(x) if options.get("copy") else x, stream)

    array.ArrayImpl.__dlpack__ = export_here_too
    array.ArrayImpl.__dlpack_device__ = lambda x: _device_of(x) if _is_ours(x) else find_device(x)
    dlpack._DL_DEVICE_TO_PLATFORM = _Platforms(dlpack._DL_DEVICE_TO_PLATFORM)
    interface = array.ArrayImpl.__cuda_array_interface__
    array.ArrayImpl.__cuda_array_interface__ = property(
        lambda x: _array_interface(x) if _is_ours(x) else interface.__get__(x)
    )
