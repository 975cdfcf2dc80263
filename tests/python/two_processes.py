"""One of two processes that train a model together: two_processes.py PROCESS PORT.

Both print their loss and that of one device. Then the second dies, and the first prints its error.
"""

import os
import sys
from typing import Any

import jax
import numpy as np


@jax.jit
def step(weights: Any, inputs: Any, targets: Any) -> tuple[Any, Any]:
    loss, gradient = jax.value_and_grad(lambda w: ((inputs @ w - targets) ** 2).mean())(weights)
    return weights - 0.1 * gradient, loss


def main(process: int, port: int) -> None:
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, process, coordinator_bind_address=address)
    inputs = np.random.default_rng(0).normal(size=(16, 4)).astype(np.float32)
    data = inputs, inputs.sum(axis=1)
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "batch")
    shards = jax.device_put(data, jax.NamedSharding(mesh, jax.P("batch")))
    together = alone = np.zeros(4, np.float32)
    for _ in range(3):
        together, loss = step(together, *shards)
        alone, expected = step(alone, *data)
    print("losses", loss, expected, flush=True)
    if process == 0:
        try:
            step(together, *shards)[1].block_until_ready()
        except jax.errors.JaxRuntimeError as problem:
            print(problem, flush=True)
    os._exit(0)  # Without the farewell that JAX would wait for.


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
