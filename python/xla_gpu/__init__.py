"""xla-gpu as a backend of JAX, which finds it by itself: set JAX_PLATFORMS=xlagpu.

`compare` is the package's whole interface. Its modules may change in any release.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xla_gpu.comparison import Comparison, Timing, compare

__all__ = ["PLATFORM", "Comparison", "Timing", "compare"]

PLATFORM = "xlagpu"


# Nothing imports JAX until it is needed, since the command starts from this package too.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'xla_gpu' has no attribute '{name}'")
    from xla_gpu import comparison

    return getattr(comparison, name)
