"""The lowering rules that JAX lacks for a platform that it does not know.

JAX's generic rules suit the compiler, which does its own scans, random numbers and products. So
the platform takes CUDA's rule only where there is no generic one, or where CUDA's is more accurate.
"""

import warnings
from typing import Any

from jax._src import core, custom_partitioning, debugging
from jax._src.export import _export
from jax._src.interpreters import mlir

from xla_gpu import PLATFORM

MORE_ACCURATE_FOR_CUDA = frozenset({"asin", "fmuladd", "logistic"})


class _Rules(dict[Any, Any]):
    """It looks at CUDA's rules when asked, since modules that are imported later add to those."""

    def __contains__(self, primitive: Any) -> bool:
        return super().__contains__(primitive) or (
            primitive in mlir._platform_specific_lowerings["cuda"]
            and (primitive not in mlir._lowerings or primitive.name in MORE_ACCURATE_FOR_CUDA)
        )

    def __missing__(self, primitive: Any) -> Any:
        if primitive not in self:
            raise KeyError(primitive)
        return mlir._platform_specific_lowerings["cuda"][primitive]

    def get(self, primitive: Any, default: Any = None) -> Any:
        return self[primitive] if primitive in self else default  # noqa: SIM401


class ModuleForCuda:
    """A module's lowering context, as a rule that checks for CUDA has to see it."""

    platforms = ("cuda",)

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _call_exported(context: Any, *values: Any, exported: Any, **parameters: Any) -> Any:
    """What was exported for CUDA runs too, since the compiler knows that platform's calls."""
    if PLATFORM not in exported.platforms and "cuda" in exported.platforms:
        context = context.replace(
            module_context=ModuleForCuda(context.module_context), platforms=None
        )
    rule = mlir._lowerings[context.primitive].rule
    return rule(context, *values, exported=exported, **parameters)


def _inline_custom_partitioning(context: Any, *values: Any, call: Any, **_: Any) -> Any:
    """The function says what is computed, and the compiler partitions it as it does any other."""
    return mlir.lower_fun(core.jaxpr_as_fun(call), multiple_results=True)(context, *values)


def _inspect_sharding(context: Any, value: Any, **parameters: Any) -> Any:
    """Only XLA's partitioner calls back with its choices. The program can run without that."""
    axes = context.module_context.axis_context
    if (axes.mesh.size if hasattr(axes, "mesh") else axes.num_devices) == 1:
        return mlir._lowerings[context.primitive].rule(context, value, **parameters)
    advice = "see compiled.output_shardings, or as_text()"
    warnings.warn(f"{PLATFORM} inspects no sharding on several devices: {advice}", stacklevel=1)
    return []


def install() -> None:
    mlir._platforms_with_donation.append(PLATFORM)
    tables = mlir._platform_specific_lowerings
    tables[PLATFORM] = _Rules(tables[PLATFORM])
    mlir.register_lowering(
        custom_partitioning.custom_partitioning_p, _inline_custom_partitioning, platform=PLATFORM
    )
    mlir.register_lowering(debugging.inspect_sharding_p, _inspect_sharding, platform=PLATFORM)
    mlir.register_lowering(_export.call_exported_p, _call_exported, platform=PLATFORM)
