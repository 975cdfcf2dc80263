"""Gives compiled functions their text, and a place in JAX's compilation cache."""

import types
from typing import Any

from jax._src import compilation_cache
from jax._src.lib import xla_client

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


def install() -> None:
    library.load().xg_pjrt_set_hlo_parser(_PARSER)
    is_cache_used = compilation_cache.is_cache_used

    # JAX caches only for the platforms on a list of its own.
    def is_cache_used_here(backend: Any) -> Any:
        is_ours = backend.platform == PLATFORM
        return is_cache_used(types.SimpleNamespace(platform="gpu") if is_ours else backend)

    compilation_cache.is_cache_used = is_cache_used_here
