"""Gives compiled functions their text, their layouts and memories, and JAX's compilation cache."""

import inspect
import re
from typing import Any

from jax._src import compilation_cache, compiler
from jax._src.lib import xla_client
from jax._src.lib.mlir import ir

from xla_gpu import PLATFORM, library


def _parse(text: bytes, deliver: Any, state: int) -> None:
    module = xla_client.hlo.hlo_module_from_text(text.decode(errors="replace"))
    proto = module.as_serialized_hlo_module_proto()
    deliver(state, proto, len(proto))


_PARSER = library.HloParser(library.replying(_parse, "JAX cannot read the optimized module"))


def _stated(function: Any, arrays: str, name: str) -> dict[int, str]:
    """An attribute of the arguments or of the results, by the index of those that have it."""
    listed = function.attributes[arrays] if arrays in function.attributes else ()  # noqa: SIM401
    return {index: each[name].value for index, each in enumerate(listed) if name in each}


def _require_row_major(function: Any) -> None:
    for arrays in ("arg_attrs", "res_attrs"):
        for layout in _stated(function, arrays, "mhlo.layout_mode").values():
            order = [int(axis) for axis in re.findall(r"\d+", layout.partition(":")[0])]
            if order != sorted(order, reverse=True):
                raise NotImplementedError(f"arrays on {PLATFORM} are row-major, and not {layout}")


def _name_host_results(function: Any, options: Any) -> None:
    kinds = _stated(function, "res_attrs", "mhlo.memory_kind")
    if on_host := ",".join(str(index) for index, kind in kinds.items() if kind == "pinned_host"):
        overrides = options.env_option_overrides
        options.env_option_overrides = [*overrides, ("xlagpu_host_results", on_host)]


class _AsGpu:
    """A backend under another platform's name. Whatever else JAX asks goes to the backend."""

    platform = "gpu"

    def __init__(self, backend: Any) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)


def install() -> None:
    library.load().xg_pjrt_set_hlo_parser(_PARSER)
    is_cache_used, compile_module = compilation_cache.is_cache_used, compiler.compile_or_get_cached
    signature = inspect.signature(compile_module)

    # JAX's releases order the later parameters differently.
    def compile_here_too(backend: Any, computation: Any, *more: Any, **named: Any) -> Any:
        if backend.platform == PLATFORM:
            given = signature.bind(backend, computation, *more, **named).arguments
            main = ir.SymbolTable(computation.operation)["main"]
            _require_row_major(main)
            _name_host_results(main, given["compile_options"])
        return compile_module(backend, computation, *more, **named)

    # JAX caches only for the platforms on a list of its own.
    def is_cache_used_here(backend: Any) -> Any:
        is_ours = backend.platform == PLATFORM
        return is_cache_used(_AsGpu(backend) if is_ours else backend)

    compilation_cache.is_cache_used = is_cache_used_here
    compiler.compile_or_get_cached = compile_here_too
