"""Writes the other forms of each NAME.mlir here, with jaxlib: NAME.generic and NAME.mlirbc.

With the flatbuffers package it also writes sine.export, as jax.export serializes it.
"""

import importlib.util
from pathlib import Path

import jax
import numpy as np
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

HERE = Path(__file__).parent


def serialize(path: Path) -> None:
    with mlir.make_ir_context():
        module = ir.Module.parse(path.read_text())
        generic = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
        path.with_suffix(".generic").write_text(generic)
        version = stablehlo.get_current_version()
        bytecode = stablehlo.serialize_portable_artifact(module, version, True)
        path.with_suffix(".mlirbc").write_bytes(bytecode)


def main() -> None:
    for path in sorted(HERE.glob("*.mlir")):
        serialize(path)
    if importlib.util.find_spec("flatbuffers"):
        jax.config.update("jax_traceback_in_locations_limit", 0)
        exported = jax.export.export(jax.jit(jax.lax.sin))(np.zeros(3, np.float32))
        (HERE / "sine.export").write_bytes(exported.serialize())


if __name__ == "__main__":
    main()
