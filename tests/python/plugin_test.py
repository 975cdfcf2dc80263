"""The plugin under JAX, on the simulator. JAX's CPU backend gives the expected values."""

import ctypes
import functools
import gc
import os
import re
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

os.environ.update(
    JAX_PLATFORMS="xlagpu",
    XLA_GPU_BACKEND="sim",
    XLA_GPU_OPTIONS="ptx_only cache=off",
    XLA_GPU_SIM_DEVICES="2",
    XLA_GPU_SIM_MEMORY="1G",
)

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify, io_callback
from jax.experimental.layout import Format, Layout
from xla_gpu import callbacks

VALUES = np.linspace(-1, 1, 8, dtype=np.float32)


def on_cpu(function: Any, *arguments: Any) -> Any:
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.jit(function)(*arguments)


def run_script(script: str, **variables: str) -> str:
    environment = {name: value for name, value in (os.environ | variables).items() if value}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    return done.stdout + done.stderr


class Registration(unittest.TestCase):
    def test_changes_no_default(self) -> None:
        script = "import jax; print(jax.default_backend(), len(jax.devices('xlagpu')))"
        self.assertRegex(run_script(script, JAX_PLATFORMS=""), r"^(cpu|gpu) \d+\n")

    def test_needs_a_gpu_unless_the_simulator_is_asked_for(self) -> None:
        said = run_script(
            "import jax; jax.devices()", XLA_GPU_BACKEND="", CUDA_VISIBLE_DEVICES="-1"
        )
        self.assertIn("XLA_GPU_BACKEND=sim", said)

    def test_wraps_nothing_without_a_client(self) -> None:
        script = """if True:
            import jax
            from jax._src import compiler
            before = compiler.compile_or_get_cached
            print(jax.numpy.ones(2).sum(), compiler.compile_or_get_cached is before)"""
        self.assertIn("2.0 True", run_script(script, JAX_PLATFORMS="cpu"))

    def test_ctrl_c_ends_a_loop_and_then_the_program(self) -> None:
        script = """if True:
            import _thread, jax, signal, threading, time
            def forever(effect):
                step = lambda i: (effect(), (i + 1) % 7)[1]
                loop = jax.jit(lambda i: jax.lax.while_loop(lambda i: i >= 0, step, i))
                compiled = loop.lower(0).compile()
                threading.Timer(0.2, _thread.interrupt_main).start()
                return compiled(0), time.sleep(60)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                forever(lambda: jax.debug.callback(lambda: None))
            except KeyboardInterrupt:
                print("goes on", jax.numpy.ones(2).sum())
            forever(lambda: None)"""
        self.assertRegex(run_script(script), r"(?s)^goes on 2.0\n.*KeyboardInterrupt\n$")

    def test_joins_the_compilation_cache(self) -> None:
        script = """if True:
            import jax
            jax.monitoring.register_event_listener(lambda event, **_: print(event))
            print(jax.jit(lambda x: x + 1)(41))"""
        with tempfile.TemporaryDirectory() as folder:
            variables = {
                "JAX_COMPILATION_CACHE_DIR": folder,
                "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            }
            self.assertIn("cache_misses\n42", run_script(script, **variables))
            self.assertIn("cache_hits\n42", run_script(script, **variables))


class Arrays(unittest.TestCase):
    def test_every_type_goes_there_and_back(self) -> None:
        for dtype in callbacks.DTYPES.values():
            with self.subTest(dtype.name), jax.enable_x64():
                values = np.array([[0, 1, -1], [1, 1, 0]]).astype(dtype).T
                echo = jax.jit(lambda x: jax.pure_callback(lambda y: y, x, x))
                self.assertEqual(np.asarray(echo(values)).tobytes(), values.tobytes())

    def test_donates(self) -> None:
        x = jnp.asarray(VALUES)
        address = x.unsafe_buffer_pointer()
        y = jax.jit(lambda x: x * 2, donate_argnums=0)(x)
        self.assertTrue(x.is_deleted())
        self.assertEqual(y.unsafe_buffer_pointer(), address)

    def test_keeps_arrays_on_the_host(self) -> None:
        host = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
        double = jax.jit(
            lambda x: jax.device_put(x, jax.memory.Space.Device) * 2, out_shardings=host
        )
        x = jax.device_put(VALUES, host)
        before = jax.devices()[0].memory_stats()["bytes_in_use"]
        y = double(x)
        self.assertEqual(y.sharding.memory_kind, "pinned_host")
        self.assertLessEqual(jax.devices()[0].memory_stats()["bytes_in_use"], before)
        np.testing.assert_array_equal(y, VALUES * 2)

    def test_has_only_the_row_major_layout(self) -> None:
        x = jnp.asarray(VALUES.reshape(2, 4))
        np.testing.assert_array_equal(jax.device_put(x, Format(Layout((0, 1)), x.sharding)), x)
        with self.assertRaisesRegex(NotImplementedError, "row-major"):
            jax.device_put(x, Format(Layout((1, 0)), x.sharding))

    def test_goes_on_after_running_out_of_memory(self) -> None:
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "RESOURCE_EXHAUSTED"):
            jnp.zeros(1 << 29)
        self.assertEqual(jnp.ones(3).sum(), 3)

    def test_shares_memory_by_dlpack(self) -> None:
        x = jnp.asarray(VALUES)
        address = x.unsafe_buffer_pointer()
        self.assertEqual(x.__cuda_array_interface__["data"], (address, True))
        self.assertFalse(hasattr(on_cpu(jnp.sin, VALUES), "__cuda_array_interface__"))
        with self.assertRaisesRegex((BufferError, RuntimeError), "Unsupported device"):
            np.from_dlpack(x)  # It destroys the capsule with the exception set.
        view = jax.dlpack.from_dlpack(x)
        x.delete()
        jax.device_put(VALUES + 1).block_until_ready()
        self.assertEqual(view.unsafe_buffer_pointer(), address)
        np.testing.assert_array_equal(view, VALUES)


class Executables(unittest.TestCase):
    def test_describes_itself(self) -> None:
        lowered = jax.jit(lambda x: jnp.sin(x) * 2).lower(VALUES)
        compiled = lowered.compile()
        self.assertIn("fusion(", compiled.as_text())
        self.assertEqual(compiled.memory_analysis().output_size_in_bytes, VALUES.nbytes)
        self.assertEqual(compiled.cost_analysis()["launches"], 1)
        self.assertGreater(
            lowered.compile({"xlagpu_fusion": "none"}).cost_analysis()["launches"], 1
        )

    def test_calls_what_was_exported_for_cuda(self) -> None:
        exported = jax.export.export(jax.jit(jnp.cumsum), platforms=("cpu", "cuda"))(VALUES)
        np.testing.assert_allclose(exported.call(VALUES), VALUES.cumsum(), atol=1e-6)

    def test_cudnn_attention_and_its_gradient(self) -> None:
        def gradient(x: Any, implementation: str) -> Any:
            attend = functools.partial(jax.nn.dot_product_attention, implementation=implementation)
            return jax.grad(lambda x: attend(x, x, x, is_causal=True).sum())(x).astype(np.float32)

        x = np.random.default_rng(0).normal(size=(1, 16, 1, 8)).astype(jnp.bfloat16)
        actual = jax.jit(lambda x: gradient(x, "cudnn"))(x)
        np.testing.assert_allclose(actual, on_cpu(lambda x: gradient(x, "xla"), x), atol=0.1)


class LinearAlgebra(unittest.TestCase):
    def test_every_borrowed_rule(self) -> None:
        def factor(a: jax.Array) -> Any:
            linalg = jax.lax.linalg
            packed, scales = jnp.linalg.qr(a, mode="raw")
            return [
                jnp.linalg.solve(a, a[..., ::-1]),
                jnp.linalg.qr(a),
                linalg.qr(a, pivoting=True),
                linalg.ormqr(packed.mT, scales, a),
                jnp.linalg.eigvals(a),
                jnp.linalg.eigvalsh(a),
                jnp.linalg.svd(a[:, :2], compute_uv=False),
                linalg.schur(a),
                linalg.hessenberg(a),
                linalg.tridiagonal(a)[1:3],
                linalg.tridiagonal_solve(a[:, 0].at[:, 0].set(0), a[:, 1], 0 * a[:, 2], a),
                linalg.cholesky_update(jnp.triu(a[0]), a[1, 0]),
            ]

        matrices = np.random.default_rng(0).uniform(1, 2, (2, 3, 3)).astype(np.float32)
        compare = functools.partial(np.testing.assert_allclose, atol=1e-3)
        jax.tree.map(compare, jax.jit(factor)(matrices), on_cpu(factor, matrices))


class Callbacks(unittest.TestCase):
    def test_keep_their_order_in_loops_and_branches(self) -> None:
        seen: list[int] = []

        def step(i: Any, total: Any) -> Any:
            io_callback(lambda i: seen.append(int(i)), None, i, ordered=True)
            note = functools.partial(jax.debug.callback, lambda: seen.append(-1), ordered=True)
            jax.lax.cond(i == 3, note, lambda: None)
            return total + jax.pure_callback(np.square, i, i)

        self.assertEqual(jax.jit(lambda: jax.lax.fori_loop(0, 4, step, 0))(), 14)
        self.assertEqual([i for i in seen if i >= 0], [0, 1, 2, 3])
        self.assertEqual(seen.count(-1), 1)

    def test_an_exception_comes_back_with_its_text(self) -> None:
        failing = jax.jit(lambda x: jax.pure_callback(lambda _: 1 // 0, x, x))
        with self.assertLogs("jax"), self.assertRaisesRegex(Exception, "ZeroDivisionError"):
            failing(VALUES)

    def test_running_the_function_that_called_it_is_an_error(self) -> None:
        def recurse(_: Any) -> Any:
            return function(x)

        x = jax.device_put(VALUES, jax.devices()[0])
        function = jax.jit(lambda x: jax.pure_callback(recurse, x, x)).lower(x).compile()
        with self.assertLogs("jax"), self.assertRaisesRegex(Exception, "from its own callback"):
            function(x)

    def test_go_with_their_function(self) -> None:
        jax.jit(lambda: jax.debug.callback(lambda: None))()
        jax.effects_barrier()
        jax.clear_caches()
        gc.collect()
        self.assertEqual(len(callbacks._functions), 0)

    def test_checkify(self) -> None:
        error, _ = jax.jit(checkify.checkify(jnp.log, checkify.float_checks))(VALUES)
        self.assertIn("nan generated", error.get())

    def test_a_handler_for_cuda_runs(self) -> None:
        frames: list[int] = []
        handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(frames.append)
        jax.ffi.register_ffi_target("in_place", jax.ffi.pycapsule(handler), platform="CUDA")
        call = jax.ffi.ffi_call("in_place", VALUES, input_output_aliases={0: 0})
        result = call(VALUES, scale=np.float32(2), name="a\n", sizes=np.arange(3), inner={"x": 1})
        np.testing.assert_array_equal(result, VALUES)
        self.assertEqual(len(frames), 1)

    def test_those_of_the_cuda_plugin_do_not_replace_ours(self) -> None:
        frames: list[int] = []
        handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(frames.append)
        for target in callbacks.TARGETS:
            jax.ffi.register_ffi_target(target.decode(), jax.ffi.pycapsule(handler), "CUDA")
        np.testing.assert_array_equal(jax.pure_callback(np.negative, VALUES, VALUES), -VALUES)
        self.assertEqual(frames, [])


class SeveralDevices(unittest.TestCase):
    def setUp(self) -> None:
        self.mesh = jax.sharding.Mesh(np.array(jax.devices()[::-1]), "x")
        self.x = jax.device_put(VALUES, jax.NamedSharding(self.mesh, jax.P("x")))

    def test_a_result_has_the_sharding_that_is_stated_or_else_propagated(self) -> None:
        whole = jax.NamedSharding(self.mesh, jax.P())
        free, stated = jax.jit(lambda x: (x + 1, x * 2), out_shardings=(None, whole))(self.x)
        self.assertEqual((free.sharding, stated.sharding), (self.x.sharding, whole))
        np.testing.assert_array_equal([free, stated], [VALUES + 1, VALUES * 2])

    def test_a_sharding_is_inspected_only_on_one_device(self) -> None:
        seen: list[Any] = []
        inspect = jax.jit(lambda x: jax.debug.inspect_array_sharding(x, callback=seen.append) or x)
        inspect(VALUES)
        with self.assertWarnsRegex(UserWarning, "output_shardings"):
            np.testing.assert_array_equal(inspect(self.x), VALUES)
        self.assertEqual(len(seen), 1)

    def test_a_shard_is_donated_to_a_result_of_its_size(self) -> None:
        whole = jax.NamedSharding(self.mesh, jax.P())
        both = jax.jit(
            lambda x: (jax.lax.with_sharding_constraint(x + 1, whole), x * 2), donate_argnums=0
        )
        np.testing.assert_array_equal(both(self.x), [VALUES + 1, VALUES * 2])
        self.assertTrue(self.x.is_deleted())

    def test_a_callback_runs_once_or_on_each_shard(self) -> None:
        sizes: list[int] = []
        note = functools.partial(jax.debug.callback, lambda x: sizes.append(x.size))
        jax.jit(note)(self.x)
        jax.jit(jax.shard_map(note, mesh=self.mesh, in_specs=jax.P("x"), out_specs=None))(self.x)
        jax.effects_barrier()
        self.assertEqual(sizes, [8, 4, 4])

    def test_the_devices_go_on_after_a_callback_fails(self) -> None:
        total = jax.jit(jnp.sum)

        def nest(_: Any) -> Any:
            return total(self.x)

        earlier = total(self.x)
        with self.assertLogs("jax"), self.assertRaisesRegex(Exception, "during another"):
            jax.jit(lambda x: x + jax.pure_callback(nest, earlier, x))(self.x)
        self.assertAlmostEqual(earlier, 0, places=5)
        self.assertEqual(total(self.x), earlier)

    def test_two_processes_train_until_one_dies(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = str(unused.getsockname()[1])
        script = [sys.executable, str(Path(__file__).with_name("two_processes.py"))]
        with subprocess.Popen([*script, "1", port], stdout=subprocess.DEVNULL) as second:
            first = subprocess.run(
                [*script, "0", port], capture_output=True, text=True, timeout=120
            )
            second.kill()
        losses = re.search(r"losses (\S+) (\S+)", first.stdout)
        assert losses, first.stderr
        self.assertAlmostEqual(float(losses[1]), float(losses[2]), places=4)
        self.assertIn("all-reduce", first.stdout)


def main() -> int:
    jax.devices()
    outcome = unittest.main(exit=False).result
    failed = len(outcome.failures) + len(outcome.errors)
    print(f"{max(0, outcome.testsRun - failed)} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
