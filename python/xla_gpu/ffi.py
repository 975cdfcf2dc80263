"""Gives the plugin the handlers that `jax.ffi` registers for CUDA, or for this platform by name."""

import contextlib
import ctypes
import re
from collections.abc import Callable
from typing import Any

from jax._src.lib import xla_client

from xla_gpu import PLATFORM, library

STAGES = ("instantiate", "prepare", "initialize", "execute")
TYPED_API = 1
# JAX's CUDA plugin registers these for Python's callbacks, and they work only under its own client.
JAX_CALLBACK = re.compile(r"xla_\w*python_gpu_callback")


def _register_handler(name: str, handler: Any, api_version: int) -> None:
    """An untyped target is left out, so that compiling a call of it names it."""
    if api_version != TYPED_API:
        return
    stages = handler if isinstance(handler, dict) else {"execute": handler}
    pointers = [library.capsule_pointer(stages.get(stage)) for stage in STAGES]
    bundle = (ctypes.c_void_p * len(STAGES))(*pointers)
    library.check(library.load().xg_pjrt_register_ffi_handler(name.encode(), bundle))


def _register_type(registration: Any) -> None:
    if isinstance(registration, dict):
        library.load().xg_pjrt_register_ffi_type(
            library.capsule_pointer(registration["type_id"]),
            library.capsule_pointer(registration.get("type_info")),
        )


def _share_handler(name: str, handler: Any, api_version: int) -> None:
    """It was meant for CUDA, so one that this platform cannot take fails only when called."""
    if not JAX_CALLBACK.match(name):
        with contextlib.suppress(RuntimeError, ValueError):
            _register_handler(name, handler, api_version)


def _is_cuda(platform: str) -> bool:
    return bool(xla_client.xla_platform_names.get(platform, platform).upper() == "CUDA")


def _listen_to_cuda() -> None:
    """JAX has one listener for a platform, and CUDA's is left to JAX's own plugin."""
    register_target: Callable[..., None] = xla_client.register_custom_call_target
    register_type: Callable[..., None] = xla_client.register_custom_type

    def target_too(
        name: str, fn: Any, platform: str = "cpu", api_version: int = 0, *more: Any, **named: Any
    ) -> None:
        register_target(name, fn, platform, api_version, *more, **named)
        if _is_cuda(platform):
            _share_handler(name, fn, api_version)

    def type_too(type_name: str, type_id: Any, platform: str = "cpu") -> None:
        register_type(type_name, type_id, platform)
        if _is_cuda(platform):
            _register_type(type_id)

    xla_client.register_custom_call_target = target_too
    xla_client.register_custom_type = type_too
    # What was registered before any plugin had been found is still waiting.
    for platform in filter(_is_cuda, xla_client._custom_type_id):
        for _, registration in xla_client._custom_type_id[platform]:
            _register_type(registration)
    for platform in filter(_is_cuda, xla_client._custom_callback):
        for name, handler, api_version, *_ in xla_client._custom_callback[platform]:
            _share_handler(name, handler, api_version)


def install() -> None:
    xla_client.register_custom_type_handler(PLATFORM, lambda _, entry: _register_type(entry))
    xla_client.register_custom_call_handler(
        PLATFORM, lambda name, handler, _, version, *__: _register_handler(name, handler, version)
    )
    _listen_to_cuda()
