"""Shows how much of a fully sharded transformer step's communication is hidden, on 8 simulated
H200s, and that the step compiles for 1,024 devices as fast as for 8. It needs JAX, to lower it.

The clock predicts the step three times: as it is, on one stream, and with links that take no time.
Communication is the time that the second has over the third. What the first still has over the
third is exposed. The exit status is 1 if under 70% is hidden, or if compiling takes twice as long.
"""

from __future__ import annotations

import argparse
import os
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from harness.command import Command
from harness.table import print_table, scaled
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

DEVICES, MANY_DEVICES = 8, 1024
LAYERS, WIDTH, HEADS, LENGTH, SEQUENCES_PER_DEVICE = 8, 2048, 16, 1024, 4
MATRICES = {
    "attend": (WIDTH, 3 * WIDTH),
    "project": (WIDTH, WIDTH),
    "up": (WIDTH, 4 * WIDTH),
    "down": (4 * WIDTH, WIDTH),
}
LEAST_HIDDEN, MOST_COMPILE_GROWTH = 0.7, 2
INSTANT_LINKS = """
peer_bandwidth 1e9
peer_latency 1e-6
collective_time 1e-6
collective_multiprocessors 1e-6
"""


def normalize(x: Any) -> Any:
    squares = jnp.mean(jnp.square(x.astype(jnp.float32)), axis=-1, keepdims=True)
    return x * jax.lax.rsqrt(squares + 1e-6).astype(x.dtype)


def lower_step(devices: int, is_scanned: bool) -> str:
    """Weights are f32 and split by rows. They are gathered as bf16, and the batch is split too."""
    mesh = AbstractMesh((devices,), ("devices",))
    rows = NamedSharding(mesh, PartitionSpec("devices"))
    stacked_rows = NamedSharding(mesh, PartitionSpec(None, "devices"))

    def multiply(x: Any, weights: Any) -> Any:
        return jax.lax.with_sharding_constraint(x @ weights.astype(x.dtype), rows)

    def layer(x: Any, weights: Any) -> tuple[Any, None]:
        parts = jnp.split(multiply(normalize(x), weights["attend"]), 3, axis=-1)
        heads = [part.reshape(*x.shape[:2], HEADS, -1) for part in parts]
        mixed = jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape)
        x += multiply(mixed, weights["project"])
        x += multiply(jax.nn.gelu(multiply(normalize(x), weights["up"])), weights["down"])
        return x, None

    def loss(weights: Any, x: Any) -> Any:
        if is_scanned:
            x, _ = jax.lax.scan(layer, x, weights)
        for layer_weights in [] if is_scanned else weights:
            x, _ = layer(x, layer_weights)
        return jnp.mean(jnp.square(x.astype(jnp.float32)))

    def step(weights: Any, x: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(weights, x)
        return jax.tree.map(lambda old, slope: old - 1e-3 * slope, weights, gradients), value

    stack, sharding = ((LAYERS,), stacked_rows) if is_scanned else ((), rows)
    one = {
        name: jax.ShapeDtypeStruct((*stack, *sizes), jnp.float32, sharding=sharding)
        for name, sizes in MATRICES.items()
    }
    sizes = (SEQUENCES_PER_DEVICE * devices, LENGTH, WIDTH)
    batch = jax.ShapeDtypeStruct(sizes, jnp.bfloat16, sharding=rows)
    jitted = jax.jit(step, donate_argnums=0, out_shardings=(sharding, None))
    traced = jitted.trace(one if is_scanned else [one] * LAYERS, batch)
    return str(traced.lower(lowering_platforms=("cuda",)).as_text())


def predict(build: Path, model: str, module: Path, *flags: str) -> dict[str, Any]:
    return Command(build, model).statistics(module, "--bench", "--sample=4", *flags)


def compile_seconds(build: Path, module: Path) -> float:
    """The least processor time of three, which a busy machine disturbs less than the clock's."""
    times = []
    for _ in range(3):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        Command(build).run(module, "--compile-only", "--arch=sm_90")
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


def measure(build: Path, folder: Path, is_scanned: bool) -> tuple[list[str], bool]:
    few, many, instant = folder / "few.mlir", folder / "many.mlir", folder / "instant-links"
    few.write_text(lower_step(DEVICES, is_scanned))
    many.write_text(lower_step(MANY_DEVICES, is_scanned))
    instant.write_text(INSTANT_LINKS)
    runs = [
        predict(build, "h200", few),
        predict(build, "h200", few, "--streams=1"),
        predict(build, str(instant), few),
    ]
    overlapped, serial, alone = (run["predicted_ms"] for run in runs)
    hidden = (serial - overlapped) / (serial - alone)
    seconds = [compile_seconds(build, module) for module in (few, many)]
    row = [
        "scanned" if is_scanned else "written out",
        *(f"{time:.1f}" for time in (overlapped, serial, alone)),
        f"{hidden:.0%}",
        *(scaled(run["temp_bytes"], "B") for run in runs[:2]),
        *(f"{time:.2f}" for time in seconds),
    ]
    return row, hidden >= LEAST_HIDDEN and seconds[1] <= MOST_COMPILE_GROWTH * seconds[0]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    build = parser.parse_args().build
    os.environ["XLA_GPU_SIM_DEVICES"] = str(DEVICES)
    with tempfile.TemporaryDirectory() as folder:
        outcomes = [measure(build, Path(folder), is_scanned) for is_scanned in (False, True)]
    titles = ["Layers", "Predicted, ms", "On one stream", "With instant links", "Hidden"]
    titles += ["Temporaries", "On one stream", "Compiling for 8, s", "For 1,024"]
    print_table(titles, [row for row, _ in outcomes], text_columns=1)
    return 0 if all(passes for _, passes in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
