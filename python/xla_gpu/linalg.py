"""Lowering rules for linear algebra.

The compiler reads the calls of cuSOLVER and LAPACK that JAX prints for its own platforms, with
their batch dimensions, and chooses by itself who computes each. So this platform borrows those
rules, and takes no notice of a request for a certain algorithm.
"""

import importlib.util
import os
from pathlib import Path
from typing import Any

from jax._src.interpreters import mlir
from jax._src.lax import linalg

from xla_gpu import PLATFORM

# The primitive, whose rule it takes, and what that rule is always told. CUDA's default SVD would
# ask for square factors of a thin matrix, and its smallest tridiagonal solves do not pivot.
BORROWED: tuple[tuple[Any, str, dict[str, Any]], ...] = (
    (linalg.cholesky_update_p, "cuda", {}),
    (linalg.eig_p, "cpu", {"implementation": None}),
    (linalg.eigh_p, "cuda", {"algorithm": None}),
    (linalg.geqp3_p, "cpu", {}),
    (linalg.geqrf_p, "cuda", {}),
    (linalg.hessenberg_p, "cpu", {}),
    (linalg.householder_product_p, "cuda", {}),
    (linalg.lu_p, "cuda", {}),
    (linalg.lu_pivots_to_permutation_p, "cuda", {}),
    (linalg.ormqr_p, "cuda", {}),
    (linalg.schur_p, "cpu", {}),
    (linalg.svd_p, "cpu", {"algorithm": None}),
    (linalg.tridiagonal_p, "cuda", {}),
    (linalg.tridiagonal_solve_p, "cpu", {}),
)


def _borrow(primitive: Any, lender: str, fixed: dict[str, Any]) -> None:
    borrowed = mlir._platform_specific_lowerings[lender][primitive].rule

    def rule(context: Any, *operands: Any, **parameters: Any) -> Any:
        return borrowed(context, *operands, **(parameters | fixed))

    mlir.register_lowering(primitive, rule, platform=PLATFORM)


def _point_to_lapack() -> None:
    """JAX always comes with SciPy, whose wheel has one, but perhaps in another folder."""
    scipy = importlib.util.find_spec("scipy")
    if scipy and scipy.origin:
        for path in Path(scipy.origin).parents[1].glob("scipy.libs/libscipy_openblas-*.so"):
            os.environ.setdefault("XLA_GPU_LAPACK", str(path))


def install() -> None:
    for primitive, lender, fixed in BORROWED:
        _borrow(primitive, lender, fixed)
    _point_to_lapack()
