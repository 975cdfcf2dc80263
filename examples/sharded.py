"""Trains one model twice on every device: data-parallel, and then fully sharded.

Without several GPUs, try it with XLA_GPU_BACKEND=sim XLA_GPU_SIM_DEVICES=4.
"""

from typing import Any

import jax
import numpy as np

mesh = jax.sharding.Mesh(np.array(jax.devices()), "devices")
whole = jax.NamedSharding(mesh, jax.P())
by_rows = jax.NamedSharding(mesh, jax.P("devices"))


def loss(weights: Any, x: Any, y: Any) -> Any:
    for matrix in weights:
        x = jax.lax.with_sharding_constraint(jax.numpy.tanh(x @ matrix), by_rows)
    return ((x - y) ** 2).mean()


def step(weights: Any, x: Any, y: Any) -> tuple[Any, Any]:
    value, gradients = jax.value_and_grad(loss)(weights, x, y)
    return [old - slope for old, slope in zip(weights, gradients, strict=True)], value


def train(name: str, weight_sharding: Any) -> None:
    random = np.random.default_rng(0)
    initial = [random.normal(0, 0.1, (64, 64)).astype(np.float32) for _ in range(3)]
    inputs = random.normal(size=(256, 64)).astype(np.float32)
    weights = jax.device_put(initial, weight_sharding)
    batch = jax.device_put((inputs, np.sin(inputs)), by_rows)
    compiled = jax.jit(step, donate_argnums=0, out_shardings=(weight_sharding, whole))
    for _ in range(10):
        weights, value = compiled(weights, *batch)
    print(f"{name}: loss {value:.4f}")


train("data-parallel", whole)
train("fully sharded", by_rows)
