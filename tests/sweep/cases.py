"""The programs of the sweep: a call of each public function of JAX, and some that take options."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import checkify
from jax.scipy import ndimage, special

MODULES = (
    "image lax lax.linalg nn numpy numpy.fft numpy.linalg ops random scipy.cluster.vq scipy.fft "
    "scipy.integrate scipy.linalg scipy.ndimage scipy.signal scipy.sparse.linalg scipy.special "
    "scipy.stats"
)
SIZE = 5
Function = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    name: str
    function: Function
    arguments: Sequence[Any]


def draw(seed: int, *sizes: int, dtype: Any = np.float32) -> Any:
    """Numbers within (0, 1), where most functions are defined, or small whole ones."""
    generator = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.integer):
        return generator.integers(1, SIZE, sizes).astype(dtype)
    parts = generator.uniform(0.1, 0.9, (2, *sizes))
    is_complex = np.issubdtype(dtype, np.complexfloating)
    return np.asarray(parts[0] + 1j * parts[1] if is_complex else parts[0]).astype(dtype)


def definite(seed: int, dtype: Any) -> Any:
    root = draw(seed, SIZE, SIZE, dtype=dtype)
    return ((root @ root.conj().T + np.eye(SIZE)) / (2 * SIZE)).astype(dtype)


# What a required parameter gets, by its name, if it has to be known while tracing.
STATIC: dict[str, Any] = {
    **dict.fromkeys(("axis", "dimension", "source", "axis1"), 0),
    **dict.fromkeys(("destination", "axis2", "shift", "pad_width"), 1),
    **dict.fromkeys(("k", "n", "N", "M", "m", "num", "deg", "reps", "repeats", "size"), 3),
    **dict.fromkeys(("num_classes", "num_segments", "indices_or_sections"), SIZE),
    **dict.fromkeys(("shape", "new_sizes", "sizes"), (SIZE, SIZE)),
    **dict.fromkeys(("axes", "dimensions"), (0,)),
    **dict.fromkeys(("dtype", "new_dtype"), np.int32),
    "method": "linear",
    "order": 1,
}


def argument_lists(names: Sequence[str], dtype: Any) -> Iterator[list[Any]]:
    """Guesses at arrays that a function accepts: the first of one kind, the others of another."""
    kinds: list[Callable[[int], Any]] = [
        lambda seed: definite(seed, dtype),
        lambda seed: draw(seed, SIZE, dtype=dtype),
        lambda seed: draw(seed, dtype=dtype),
        lambda seed: draw(seed, SIZE, dtype=np.int32),
        lambda seed: draw(seed, dtype=np.int32),
    ]
    pairs = [(kind, kind) for kind in kinds]
    if len(names) > 1:
        pairs += [(first, rest) for first in kinds[:2] for rest in kinds if rest is not first]
    for first, rest in pairs:
        yield [
            draw(i, 2, dtype=np.uint32) if name == "key" else (rest if i else first)(i)
            for i, name in enumerate(names)
        ]


def call_with(function: Function, names: Sequence[str], static: dict[str, Any]) -> Function:
    def call(*arrays: Any) -> Any:
        remaining = iter(arrays)
        result = function(*(static[name] if name in static else next(remaining) for name in names))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf), result)

    return call


def traces(function: Function, arguments: Sequence[Any]) -> bool:
    try:
        return bool(jax.tree.leaves(jax.jit(function).trace(*arguments).out_info))
    except Exception:  # A wrong guess can raise anything.
        return False


def guess_case(name: str, function: Function, dtype: Any) -> Case | None:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    required = [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind < inspect.Parameter.KEYWORD_ONLY
    ]
    if isinstance(function, jnp.ufunc):
        required = ["x", "y"][: function.nin]
    if name.startswith("random.") and any(each.name == "shape" for each in parameters):
        function = function if "shape" in required else functools.partial(function, shape=(SIZE,))
    known = {each: STATIC[each] for each in required if each in STATIC}
    for static in (known, {}) if known else (known,):
        call = call_with(function, required, static)
        for arguments in argument_lists([each for each in required if each not in static], dtype):
            if traces(call, arguments):
                return Case(name, call, arguments)
    return None


def public_functions() -> Iterator[tuple[str, Function]]:
    pending = [(name, importlib.import_module(f"jax.{name}")) for name in MODULES.split()]
    for prefix, module in pending:
        for name, member in sorted(vars(module).items()):
            if name.startswith("_") or inspect.isclass(member):
                continue
            if inspect.ismodule(member) and prefix == "scipy.stats":
                pending.append((f"{prefix}.{name}", member))
            elif callable(member) and name not in ("load", "save", "savez"):
                yield f"{prefix}.{name}", member


def factorization_cases(dtype: Any) -> Iterator[Case]:
    linalg = lax.linalg
    square, tall, wide = (draw(1, 2, *sizes, dtype=dtype) for sizes in ((6, 6), (6, 4), (4, 6)))
    for name, matrix in (("tall", tall), ("wide", wide)):
        yield Case(f"qr.{name}", functools.partial(jnp.linalg.qr, mode="complete"), [matrix])
        yield Case(f"lu.{name}", linalg.lu, [matrix])
        yield Case(f"pinv.{name}", jnp.linalg.pinv, [matrix])
    for algorithm in linalg.SvdAlgorithm:
        values = functools.partial(linalg.svd, compute_uv=False, algorithm=algorithm)
        yield Case(f"svd.{algorithm.name}", values, [tall])
    for method in linalg.EighImplementation:
        system = functools.partial(linalg.eigh, implementation=method)
        yield Case(f"eigh.{method.name}", lambda a, system=system: system(a)[1], [square])
    for first in (False, True):
        yield Case(
            f"tridiagonal.{first}", functools.partial(linalg.tridiagonal, lower=first), [square]
        )
        diagonals = [draw(i, 2, 6, dtype=dtype) for i in range(3)]
        solve = functools.partial(linalg.tridiagonal_solve, perturb_singular=first)
        yield Case(f"tridiagonal_solve.{first}", solve, [*diagonals, tall])
        for second in (False, True):
            reflect = functools.partial(linalg.ormqr, left=first, transpose=second)
            yield Case(
                f"ormqr.{first}.{second}", reflect, [tall, draw(2, 2, 4, dtype=dtype), square]
            )
    yield Case(
        "symmetric_product",
        lambda a, c: linalg.symmetric_product(a, c, alpha=2.0, beta=3.0, symmetrize_output=True),
        [tall, square],
    )
    yield Case("cholesky_update", linalg.cholesky_update, [np.triu(square[0]), tall[0, :, 0]])
    yield Case(
        "eigh_tridiagonal",
        functools.partial(jax.scipy.linalg.eigh_tridiagonal, eigvals_only=True),
        [square[0, 0].real, square[0, 1, 1:].real],
    )
    yield Case(
        "eigh_tridiagonal.vectors",
        lambda d, e: abs(jax.scipy.linalg.eigh_tridiagonal(d, e, key=jax.random.key(0))[1]),
        [square[0, 0].real, square[0, 1, 1:].real],
    )
    yield Case("polar", jax.scipy.linalg.polar, [tall[0]])


def pool(x: Any) -> Any:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")


def convolve(x: Any) -> Any:
    return lax.conv_transpose(x, x[0, :3, :3, :, None] * x[1, 0, 0], (2, 2), "SAME")


def legacy_normal(x: Any) -> Any:
    with jax.threefry_partitionable(False):
        return jax.random.normal(jax.random.key(x.argmax()), (7,))


def on_one_device(x: Any) -> Any:
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("i",))
    rows = jax.sharding.PartitionSpec("i")

    def exchange(y: Any) -> Any:
        y = lax.all_gather(lax.psum(y, "i"), "i", tiled=True) + lax.axis_index("i")
        return lax.psum_scatter(lax.ppermute(y, "i", [(0, 0)]), "i", tiled=True)

    x = lax.with_sharding_constraint(x, jax.sharding.NamedSharding(mesh, rows))
    return jax.shard_map(exchange, mesh=mesh, in_specs=rows, out_specs=rows)(x)


def scaled_products(x: Any) -> Any:
    values = jnp.resize(x, (2, 4, 64)).astype(jnp.float8_e4m3fn)
    scales = jnp.ones((2, 4, 2), jnp.float8_e8m0fnu)
    numbers = (((2,), (2,)), ((0,), (0,)))
    return lax.scaled_dot(
        values,
        values,
        lhs_scale=scales,
        rhs_scale=scales,
        dimension_numbers=numbers,
        preferred_element_type=jnp.float32,
    )


def whole(x: Any) -> Any:
    return (x.ravel() * 9).astype(int)


# Functions of one array of four dimensions.
# fmt: off
ON_IMAGES: dict[str, Function] = {
    "accuracy": lambda x: lax.exp(x, accuracy=lax.Tolerance(0, 0, 1)),
    "approx_max_k": lambda x: lax.approx_max_k(x, 2),
    "associative_scan": lambda x: lax.associative_scan(jnp.maximum, x, axis=1),
    "attention": lambda x: jax.nn.dot_product_attention(x, x, x, is_causal=True),
    "ball": lambda x: jax.random.ball(jax.random.key(x.argmax()), 3),
    "bincount": lambda x: jnp.bincount(whole(x), x.ravel(), length=9),
    "checkify": lambda x: checkify.checkify(jnp.log, checkify.float_checks)(x)[1],
    "checkpoint": jax.grad(lambda x: jax.checkpoint(lambda y: jnp.sin(y * y))(x).sum()),
    "collectives": on_one_device,
    "composite": lax.composite(lambda x: x * x, name="my.square"),
    "convolution_gradient": jax.grad(lambda x: convolve(x).sum()),
    "cumsum_gradient": jax.grad(lambda x: (jnp.cumsum(x, 2) * jnp.cumprod(x, 1)).sum()),
    "dce_sink": lambda x: (lax.dce_sink(x * x, prevent_mlir_dce=True), x),
    "dot_algorithm": lambda x: jnp.matmul(x, x.mT, precision="BF16_BF16_F32_X3"),
    "references": lambda x: jax.freeze(jax.new_ref(x)) + lax.empty((0,), x.dtype).sum(),
    "gamma_gradient": jax.grad(lambda x: jax.random.gamma(jax.random.key(1), x).sum()),
    "legacy_threefry": legacy_normal,
    "lgamma_far": lambda x: (lax.lgamma(x * 60 - 20.25), lax.digamma(x * 60 - 20.25)),
    "map": lambda x: lax.map(jnp.sort, x[0], batch_size=4),
    "map_coordinates": lambda x: ndimage.map_coordinates(x[0, 0], list(x[1, :2] * 3), 1),
    "nonzero": lambda x: jnp.nonzero(x > 0.5, size=9),
    "pad_modes": lambda x: [jnp.pad(x[0, 0], 2, mode) for mode in ("wrap", "reflect", "median")],
    "partition": lambda x: (jnp.partition(x, 1), jnp.argpartition(x, 1)),
    "patches": lambda x: lax.conv_general_dilated_patches(x, (2, 2), (1, 1), "SAME"),
    "platform_dependent": lambda x: lax.platform_dependent(x, cuda=jnp.sin, default=jnp.sin),
    "pool_gradient": jax.grad(lambda x: pool(x).sum()),
    "ragged_dot": lambda x: lax.ragged_dot(x[0, 0], x[1, :2].mT, jnp.array([2, 4])),
    "rbg": lambda x: jax.random.uniform(jax.random.key(x.argmax(), impl="rbg"), (9,)),
    "resize": lambda x: jax.image.resize(x, (2, 9, 4, 3), "lanczos3"),
    "scaled_dot": scaled_products,
    "scan": lambda x: lax.scan(lambda c, y: (c * y + 1, c), x[0], x, reverse=True),
    "scatter_modes": lambda x: x.at[(x[0, 0, 0] * 3).astype(int)].max(x[1], mode="drop"),
    "segment_max": lambda x: jax.ops.segment_max(x.ravel(), whole(x), 9),
    "sets": lambda x: jnp.intersect1d(whole(x[0]), whole(x[1]), size=5),
    "special": lambda x: (special.zeta(x + 1, x), special.multigammaln(x + 3, 2)),
    "spherical": lambda x: special.sph_harm_y(whole(x), whole(x) // 2, *[x.ravel()] * 2, n_max=9),
    "switch": lambda x: lax.switch(x.argmax() % 3, [jnp.sin, jnp.cos, jnp.exp2], x),
    "top_k": lambda x: lax.top_k(x, 2, axis=1),
    "unique": lambda x: jnp.unique((x * 9).astype(int), return_counts=True, size=9),
}
# fmt: on


def find_cases(dtype: Any, is_wanted: Callable[[str], Any]) -> Iterator[Case]:
    images = draw(0, 2, 6, 6, 3, dtype=dtype)
    written = [Case(name, function, [images]) for name, function in ON_IMAGES.items()]
    for case in (*factorization_cases(dtype), *written):
        if is_wanted(case.name) and traces(case.function, case.arguments):
            yield case
    for name, function in public_functions():
        if is_wanted(name) and (guessed := guess_case(name, function, dtype)):
            yield guessed
