"""`xla_gpu.compare`, against the CPU backend."""

import unittest
from typing import Any

import jax
import jax.numpy as jnp
import xla_gpu


def by_platform(ours: float, theirs: float) -> Any:
    return jax.lax.platform_dependent(cpu=lambda: theirs, default=lambda: ours)


class Compare(unittest.TestCase):
    def test_equal_results_do_not_differ(self) -> None:
        def function(key: Any, x: Any, scale: int) -> Any:
            return {"key": jax.random.split(key), "y": x["a"] * scale, "nan": x["a"] * jnp.nan}

        result = xla_gpu.compare(function, jax.random.key(1), {"a": jnp.arange(6.0)}, 2, runs=1)
        self.assertEqual(result.differences, {f"result['{k}']": 0 for k in ("key", "nan", "y")})
        self.assertEqual((result.ours.platform, result.theirs.platform), ("xlagpu", "cpu"))
        self.assertIn("on the simulator", str(result))

    def test_each_kind_of_difference_is_found(self) -> None:
        def function(x: Any) -> Any:
            counts = jnp.arange(4).at[0].set(by_platform(7, 0))
            return x * by_platform(1.5, 1.0), counts, by_platform(jnp.nan, 1.0)

        result = xla_gpu.compare(function, jnp.ones(4), runs=1)
        self.assertEqual(list(result.differences.values()), [0.5, 0.25, float("inf")])
        self.assertIn("inf, in result[2]", str(result))


if __name__ == "__main__":
    unittest.main()
