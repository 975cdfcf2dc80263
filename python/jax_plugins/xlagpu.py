"""JAX finds this module in its namespace of plugins, and calls `initialize`."""

from xla_gpu.registration import initialize

__all__ = ["initialize"]
