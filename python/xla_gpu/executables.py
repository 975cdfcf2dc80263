"""Gives compiled functions their text, their results' memories, and a place in JAX's compilation cache."""

import types
from typing import Any

from jax._src import compilation_cache, compiler
from jax._src.lib import xla_client
from jax._src.lib.mlir import ir

from xla_gpu import PLATFORM, library


def _parse(text: bytes, deliver: Any, state: int) -> int | None:
    try:
        module = xla_client.hlo.hlo_module_from_text(text.decode(errors="replace"))
        proto = module.as_serialized_hlo_module_proto()
    except BaseException as problem:
        return library.failure(f"JAX cannot read the optimized module: {problem}")
    deliver(state, proto, len(proto))
    return None


_PARSER = library.HloParser(_parse)


def _name_host_results(module: Any, options: Any) -> None:
    attributes = ir.SymbolTable(module.operation)["main"].attributes
    results = attributes["res_attrs"] if "res_attrs" in attributes else ()  # noqa: SIM401
    on_host = [
        str(index)
        for index, result in enumerate(results)
        if "mhlo.memory_kind" in result and result["mhlo.memory_kind"].value == "pinned_host"
    ]
    if on_host:
        override = ("xlagpu_host_results", ",".join(on_host))
        options.env_option_overrides = [*options.env_option_overrides, override]


def install() -> None:
    library.load().xg_pjrt_set_hlo_parser(_PARSER)
    is_cache_used, compile_module = compilation_cache.is_cache_used, compiler.compile_or_get_cached

    def compile_here_too(
        backend: Any, computation: Any, devices: Any, compile_options: Any, *more: Any, **named: Any
    ) -> Any:
        if backend.platform == PLATFORM:
            _name_host_results(computation, compile_options)
        return compile_module(backend, computation, devices, compile_options, *more, **named)

    # JAX caches only for the platforms on a list of its own.
    def is_cache_used_here(backend: Any) -> Any:
        is_ours = backend.platform == PLATFORM
        return is_cache_used(types.SimpleNamespace(platform="gpu") if is_ours else backend)

    compilation_cache.is_cache_used = is_cache_used_here
    compiler.compile_or_get_cached = compile_here_too
