"""xla-gpu as a backend of JAX, which finds it by itself: set JAX_PLATFORMS=xlagpu."""

import jax

__all__ = ["PLATFORM", "is_default_backend"]

PLATFORM = "xlagpu"


def is_default_backend() -> bool:
    """Whether new arrays go to this platform, by JAX_PLATFORMS or by `jax.default_device`."""
    device = jax.config.jax_default_device
    platform: str = getattr(device, "platform", device) or jax.default_backend()
    return platform == PLATFORM
