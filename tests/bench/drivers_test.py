"""The benchmark drivers, on small modules. `make test-bench` runs it with bench/ on the path."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from counters import Kernel
from gpu_check.timing import span, split_into_runs
from harness.machine_code import Listing
from harness.simulator import Launch, Simulator
from harness.traffic import Module, Traffic, assumed_trips

BUILD = Path(os.environ.get("BUILD", "build"))

LOOP = """
%update (whole: f32[100], part: f32[10], at: s32[]) -> f32[100] {
  %whole = f32[100] parameter(0)
  %part = f32[10] parameter(1)
  %at = s32[] parameter(2)
  ROOT %updated = f32[100] dynamic-update-slice(%whole, %part, %at)
}
%body (state: (f32[100], s32[])) -> (f32[100], s32[]) {
  %state = (f32[100], s32[]) parameter(0)
  %array = f32[100] get-tuple-element(%state), index=0
  %index = s32[] get-tuple-element(%state), index=1
  %head = f32[10] slice(%array), slice={[0:10]}
  %next = f32[100] fusion(%array, %head, %index), kind=kLoop, calls=%update
  ROOT %result = (f32[100], s32[]) tuple(%next, %index)
}
%condition (held: (f32[100], s32[])) -> pred[] {
  %held = (f32[100], s32[]) parameter(0)
  %count = s32[] get-tuple-element(%held), index=1
  %bound = s32[] constant(7)
  ROOT %less = pred[] compare(%count, %bound), direction=LT
}
ENTRY %main (start: (f32[100], s32[])) -> (f32[100], s32[]) {
  %start = (f32[100], s32[]) parameter(0)
  ROOT %loop = (f32[100], s32[]) while(%start), condition=%condition, body=%bodyTRIPS
}
"""
BODY, CONDITION = Traffic(2, (40 + 40) + (40 + 4 + 40)), Traffic(1, 4 + 4 + 1)

STORE_PTX = """
.version 8.1 .target sm_90 .address_size 64
.entry store(.param .u64 out) { .reg .b64 %d; ld.param.u64 %d, [out]; st.global.u32 [%d], 1; }
"""


class TrafficTest(unittest.TestCase):
    def test_a_counted_loop_counts_its_body_on_every_trip(self) -> None:
        text = LOOP.replace("TRIPS", ', backend_config={"known_trip_count":{"n":"5"}}')
        self.assertEqual(Module(text).traffic(assumed_trips=99), BODY * 5)

    def test_any_other_loop_runs_to_its_bound(self) -> None:
        text = LOOP.replace("TRIPS", "")
        self.assertEqual(Module(text).traffic(assumed_trips(text)), (BODY + CONDITION) * 7)

    def test_a_library_workspace_is_not_traffic(self) -> None:
        text = (
            "ENTRY %main () -> () {\n  %x = s4[6] parameter(0)\n  ROOT %y = (bf16[6], s8[999]) "
            'custom-call(%x, %x), custom_call_target="__cublas$gemm"\n}'
        )
        self.assertEqual(Module(text).traffic(assumed_trips=1), Traffic(1, 3 + 12))


class KernelTest(unittest.TestCase):
    def test_each_limit_is_broken_only_past_it(self) -> None:
        kernel = Kernel(
            name="loop_add_0",
            step="loop_fusion_0",
            launches=1,
            blocks=132,
            threads=256,
            elements=1_000_000,
            is_irregular=False,
            counted_bytes=4_000_000,
            sector_bytes=20_000_000,
            requested_bytes=12_000_000,
            fetched_bytes=4_400_000,
            used_bytes=4_000_000,
            warp_instructions=1,
            arithmetic=1,
            worst_bank_conflict=2,
            registers=32,
            spilled_bytes=0,
        )
        self.assertEqual(kernel.broken_limits(), [])
        worse = replace(
            kernel, blocks=131, fetched_bytes=4_400_032, worst_bank_conflict=3, spilled_bytes=4
        )
        self.assertEqual(worse.broken_limits(), ["sectors", "banks", "spills", "idle"])

    def test_a_listing_knows_what_it_moves(self) -> None:
        code = ["@!P0 LDG.E.128.CONSTANT R4, [R2]", "FADD R4, R4, R5", "STG.E.U16 [R2], R4", "EXIT"]
        listing = Listing(code, is_loop=False)
        self.assertEqual(listing.global_bytes(), 18)
        self.assertEqual(listing.classes(), {"global": 2, "float": 1, "other": 1})

    def test_sampled_counts_scale_with_the_grid(self) -> None:
        simulator = Simulator(BUILD, sampled_blocks=2)
        one = Launch(STORE_PTX, "store", (1, 1, 1), (1, 1, 1), 0, buffer_bytes=[4])
        many = simulator.weighted_instructions(replace(one, grid=(1000, 1, 1)))
        self.assertGreater(many, 0)
        self.assertEqual(many, 1000 * simulator.weighted_instructions(one))


class TimingTest(unittest.TestCase):
    def test_a_trace_is_cut_at_its_pauses_and_the_host_is_left_out(self) -> None:
        steps = [("kernel", 20_000, 5), ("kernel", 0, 30), ("gpu_memcpy", 10, 5), ("cpu", 50, 1e6)]
        runs = split_into_runs([{"cat": kind, "ts": at, "dur": time} for kind, at, time in steps])
        self.assertEqual([(len(run), round(span(run) * 1e6)) for run in runs], [(2, 30), (1, 5)])


class DriverTest(unittest.TestCase):
    def setUp(self) -> None:
        """A build folder of its own, so that a user's results stay as they are."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "xla-gpu-run").symlink_to((BUILD / "xla-gpu-run").resolve())

    def drive(self, script: str, *arguments: str) -> None:
        words = [sys.executable, "-B", f"bench/{script}", f"--build={self.folder}", *arguments]
        ended = subprocess.run(words, capture_output=True, text=True, check=False)
        self.assertEqual(ended.returncode, 0, ended.stdout + ended.stderr)

    def test_fusion_writes_its_figures_and_a_page(self) -> None:
        self.drive("fusion.py", "--no-xla", "bench/small/softmax.hlo")
        (workload,) = json.loads((self.folder / "bench/results.json").read_text())["workloads"]
        self.assertGreater(min(each["predicted_ms"] for each in workload["strategies"]), 0)
        verdicts = [strategy["results"] for strategy in workload["strategies"]]
        self.assertEqual(verdicts, ["agree", "agree", "agree", "baseline"])
        self.assertIn("Fusion report", (self.folder / "bench/softmax.html").read_text())

    def test_the_simulator_bears_out_the_counted_traffic(self) -> None:
        self.drive("counters.py", f"--json={self.folder / 'counts.json'}", "softmax")
        (workload,) = json.loads((self.folder / "counts.json").read_text())
        (kernel,) = workload["kernels"]
        self.assertEqual(workload["simulated_launches"], workload["counted_launches"])
        for counter in ("sector_bytes", "fetched_bytes", "used_bytes"):
            self.assertEqual(kernel[counter], kernel["counted_bytes"])
        self.assertGreater(kernel["registers"], 0)


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    failed = len(result.failures) + len(result.errors)
    print(f"{result.testsRun - failed} passed, {failed} failed")
    sys.exit(failed > 0)
