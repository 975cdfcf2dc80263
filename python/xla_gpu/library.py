"""The plugin's shared library, and the parts of xla_gpu.h that the package calls."""

import ctypes
import functools
import os
import traceback
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

FILE = "libxlagpu-pjrt.so"
CODE_INTERNAL = 6


class ArrayType(ctypes.Structure):
    _fields_ = (("element", c_int), ("rank", c_int), ("dimensions", POINTER(c_int64)))


class CustomCallFrame(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("target", c_char_p),
        ("backend_config", c_char_p),
        ("operands", POINTER(c_void_p)),
        ("results", POINTER(c_void_p)),
        ("operand_count", c_int64),
        ("result_count", c_int64),
        ("device", c_void_p),
        ("stream", c_void_p),
    )


class Reply(ctypes.Structure):
    _fields_ = (("failure", c_void_p), ("has_succeeded", c_bool))


CallbackServer = ctypes.CFUNCTYPE(None, POINTER(CustomCallFrame), POINTER(Reply))
Receiver = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_size_t)
HloParser = ctypes.CFUNCTYPE(None, c_char_p, Receiver, c_void_p, POINTER(Reply))

# Each function's result, then its parameters. A status is a c_void_p.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "xg_status_create": (c_void_p, c_int, c_char_p),
    "xg_status_message": (c_char_p, c_void_p),
    "xg_status_free": (None, c_void_p),
    "xg_buffer_type": (ArrayType, c_void_p),
    "xg_buffer_read": (c_void_p, c_void_p, c_void_p, c_size_t, c_void_p),
    "xg_buffer_write": (c_void_p, c_void_p, c_void_p, c_size_t, c_void_p),
    "xg_pjrt_serve_callbacks": (c_void_p, c_char_p, CallbackServer),
    "xg_stream_synchronize": (c_void_p, c_void_p, c_void_p),
    "xg_pjrt_set_hlo_parser": (None, HloParser),
    "xg_pjrt_register_ffi_handler": (c_void_p, c_char_p, POINTER(c_void_p)),
    "xg_pjrt_register_ffi_type": (None, c_void_p, c_void_p),
    "xg_pjrt_export_dlpack": (c_void_p, c_void_p, c_void_p, POINTER(c_void_p)),
    "xg_pjrt_cancel_runs": (None,),
}


def path() -> Path:
    """A wheel has the library in the package, and a checkout in its build folder."""
    if chosen := os.environ.get("XLA_GPU_PJRT_LIBRARY"):
        return Path(chosen)
    package = Path(__file__).resolve().parent
    for candidate in (package / "lib" / FILE, package.parent.parent / "build" / FILE):
        if candidate.exists():
            return candidate
    raise FileNotFoundError(f"{FILE} is missing; in a checkout, `make plugin` builds it")


@functools.cache
def load() -> ctypes.CDLL:
    """The plugin, through which the functions of libxlagpu are found as well."""
    library = ctypes.CDLL(str(path()))
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


def check(status: int | None) -> None:
    if status:
        message = load().xg_status_message(status).decode(errors="replace")
        load().xg_status_free(status)
        raise RuntimeError(message)


def capsule_pointer(capsule: Any) -> int | None:
    """Accepts None."""
    if capsule is None:
        return None
    get_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)
    name = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer: int = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return pointer


def replying(function: Callable[..., None], context: str) -> Callable[..., None]:
    """Wraps a function for C to call. It cannot raise, so C adds a last argument: the reply."""

    def wrapper(*arguments: Any) -> None:
        reply = arguments[-1].contents
        try:
            function(*arguments[:-1])
            reply.has_succeeded = True
        except KeyboardInterrupt:
            return  # Given no reply, the plugin raises it again.
        except BaseException:
            message = f"{context}: {traceback.format_exc()}".encode(errors="replace")
            reply.failure = load().xg_status_create(CODE_INTERNAL, message)

    return wrapper
