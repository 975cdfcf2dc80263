"""Registers the platform with JAX."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

import jax
from jax._src import xla_bridge

from xla_gpu import PLATFORM, library

OLDEST_JAX = (0, 11, 0)
# Below the CPU's, which is zero, so that installing the package changes no program's default.
PRIORITY = -100

_generations = itertools.count()


def initialize() -> None:
    """JAX only logs what this raises, so a failure waits for whoever asks for the platform."""
    try:
        _register()
    except Exception as problem:
        _register_refusal(problem)


def is_default_backend() -> bool:
    """Whether new arrays go to this platform, by JAX_PLATFORMS or by `jax.default_device`."""
    device = jax.config.jax_default_device
    platform: str = getattr(device, "platform", device) or jax.default_backend()
    return platform == PLATFORM


def _register() -> None:
    if tuple(map(int, re.findall(r"\d+", jax.__version__)[:3])) < OLDEST_JAX:
        raise RuntimeError(f"it needs JAX {'.'.join(map(str, OLDEST_JAX))} or later")
    # These use JAX's internals, so that a release which they do not fit fails here.
    from xla_gpu import ffi, linalg, lowering

    xla_bridge.register_plugin(
        PLATFORM, priority=PRIORITY, library_path=str(library.path()), options=_client_options
    )
    registration = xla_bridge._backend_factories[PLATFORM]
    registration.fail_quietly = True  # Unless JAX_PLATFORMS names it.
    registration.experimental = False  # Or every program would print a warning.
    registration.factory = functools.partial(_create_client, registration.factory)
    for part in (lowering, linalg, ffi):
        part.install()
    _keep_the_cpu()


def _create_client(factory: Callable[[], Any]) -> Any:
    client = factory()
    try:
        _wrap_shared_functions()
    except Exception as problem:
        raise _misfit(problem) from problem
    return client


@functools.cache
def _wrap_shared_functions() -> None:
    """Every backend calls what these replace, so a process without our client is left alone."""
    from xla_gpu import attention, callbacks, dlpack, executables, interruption

    for part in (attention, callbacks, dlpack, executables, interruption):
        part.install()


def _misfit(problem: Exception) -> RuntimeError:
    return RuntimeError(f"xla-gpu cannot serve JAX {jax.__version__}: {problem}")


def _register_refusal(problem: Exception) -> None:
    def refuse() -> None:
        raise _misfit(problem) from problem

    xla_bridge.register_backend_factory(PLATFORM, refuse, priority=PRIORITY, fail_quietly=True)


def _client_options() -> dict[str, Any]:
    """jax.distributed gives each process its GPUs by the setting that is named for CUDA."""
    options: dict[str, Any] = {}
    if (visible := xla_bridge.CUDA_VISIBLE_DEVICES.value) != "all":
        options["visible_devices"] = [int(ordinal) for ordinal in visible.split(",")]
    if jax.distributed.is_initialized():
        if not _is_named():
            raise RuntimeError("it would wait for every process, so JAX_PLATFORMS has to name it")
        options["generation"] = next(_generations)
    return options


def _keep_the_cpu() -> None:
    """JAX hands a callback its arguments on a CPU device."""
    if _is_named() and not _is_named("cpu"):
        jax.config.update("jax_platforms", f"{jax.config.jax_platforms},cpu")


def _is_named(platform: str = PLATFORM) -> bool:
    return platform in (jax.config.jax_platforms or "").split(",")
