"""Trains a small Flax network with Optax to tell three spirals apart.

Nothing in it names a backend:  JAX_PLATFORMS=xlagpu python train_flax.py [STEPS]
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen

CLASSES = 3
BATCH = 128

model = linen.Sequential(
    [linen.Dense(64), linen.gelu, linen.Dense(64), linen.gelu, linen.Dense(CLASSES)]
)
optimizer = optax.adamw(1e-2)


def draw_batch(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    label_key, radius_key = jax.random.split(key)
    labels = jax.random.randint(label_key, (BATCH,), 0, CLASSES)
    radius = jax.random.uniform(radius_key, (BATCH,), minval=0.2, maxval=2)
    angle = 2 * radius + 2 * jnp.pi * labels / CLASSES
    return radius[:, None] * jnp.stack([jnp.cos(angle), jnp.sin(angle)], axis=1), labels


def loss_of(weights: Any, points: jax.Array, labels: jax.Array) -> jax.Array:
    logits = model.apply(weights, points)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


@jax.jit(donate_argnums=(0, 1))
def train(weights: Any, state: Any, key: jax.Array) -> tuple[Any, Any, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, *draw_batch(key))
    updates, state = optimizer.update(gradients, state, weights)
    return optax.apply_updates(weights, updates), state, loss


def main(steps: int) -> None:
    key = jax.random.key(0)
    weights = model.init(key, jnp.zeros((1, 2)))
    state = optimizer.init(weights)
    for step in range(steps):
        weights, state, loss = train(weights, state, jax.random.fold_in(key, step))
        if step % max(1, steps // 5) == 0:
            print(f"step {step}: loss {loss:.4f}", flush=True)
    points, labels = draw_batch(jax.random.fold_in(key, steps))
    accuracy = (model.apply(weights, points).argmax(axis=1) == labels).mean()
    print(f"accuracy {accuracy:.0%}, on {jax.devices()[0].platform}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
