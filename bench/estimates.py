"""Holds the cost model to the times of kernels that an H200 measured.

TIMES has a line of JSON for each program, with the kernels that release 1.0.0 made of it under
some strategies. Each program of PROGRAMS/SUITE is compiled again, without the passes that came
later. A measured kernel counts if a step still has its family, its grid and about its work.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.command import Command, Statistics
from harness.table import print_table

STRATEGIES = {"default": "stitch", "priority": "priority", "none": "none"}
LATER_PASSES = ["hopper", "tiled-products", "select-updates", "combine-collisions"]
LATER_PASSES += ["gather-scatters", "block-scatters"]
SHORTEST_MICROSECONDS = 3  # Shorter kernels are mostly the profiler's own time.


@dataclass(frozen=True)
class Kernel:
    name: str
    measured: float
    estimated: float | None  # None if the compiler no longer makes it.
    is_kept_out: bool

    @property
    def error(self) -> float:
        assert self.estimated is not None
        return max(self.measured / self.estimated, self.estimated / self.measured)


def is_same_kernel(step: Statistics, old_step: Statistics, kernel: Statistics) -> bool:
    """Scatters' bytes and windows' operations are counted otherwise than they were."""
    grid = json.loads(kernel["grid"])[0], json.loads(kernel["block"])[0]
    same_family = step["name"].split("_fusion")[0] == old_step["name"].split("_fusion")[0]
    if not same_family or (step.get("blocks"), step.get("threads")) != grid:
        return False
    same_bytes = math.isclose(step["estimated_bytes"], old_step["bytes"], rel_tol=0.03)
    same_operations = math.isclose(step["operations"], old_step["operations"], rel_tol=0.35)
    return (same_bytes or "scatter" in kernel["name"]) and (
        same_operations or "reduce_window" in kernel["name"]
    )


def estimate(command: Command, programs: Path, record: dict[str, Any]) -> Iterator[Kernel]:
    module = programs / record["suite"] / f"{record['name']}.hlo"
    is_kept_out = zlib.crc32(record["name"].encode()) % 3 == 0
    flags = ["--compile-only", "--bench", *(f"--disable-pass={name}" for name in LATER_PASSES)]
    for variant in STRATEGIES.keys() & record.keys():
        steps = command.statistics(module, f"--fusion={STRATEGIES[variant]}", *flags)["steps"]
        old_steps = {step.get("kernel"): step for step in record[variant]["steps"]}
        for kernel in record[variant]["kernels"]:
            old = old_steps.get(kernel["name"])
            if not old or kernel["us"] < SHORTEST_MICROSECONDS:
                continue
            same = [step for step in steps if is_same_kernel(step, old, kernel)]
            same.sort(key=lambda step: abs(step["operations"] - old["operations"]))
            name = f"{record['name']}.{variant} {kernel['name']}"
            estimated = 1e3 * same[0]["estimated_ms"] if same else None
            yield Kernel(name, kernel["us"], estimated, is_kept_out)


def summarize(title: str, kernels: list[Kernel]) -> list[object]:
    errors = sorted(kernel.error for kernel in kernels if kernel.estimated)
    quantiles = (f"{errors[len(errors) * percent // 100]:.2f}" for percent in (50, 90, 99))
    return [title, len(kernels), len(errors), *quantiles]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    options = parser.parse_args()
    os.environ["XLA_GPU_SIM_ARCH"] = "sm_90"  # So that compiling alone asks the simulated device.
    command = Command(options.build, "h200")
    kernels = [
        kernel
        for line in options.times.read_text().splitlines()
        for kernel in estimate(command, options.programs, json.loads(line))
    ]
    kept_out = [kernel for kernel in kernels if kernel.is_kept_out]
    titles = ["programs", "kernels", "still made", "median error", "9 in 10", "99 in 100"]
    rows = [summarize("all", kernels), summarize("kept out of the fit", kept_out)]
    print_table(titles, rows, text_columns=1)
    worst = sorted((kernel for kernel in kernels if kernel.estimated), key=lambda k: -k.error)[:15]
    print()
    rows = [[kernel.name, f"{kernel.measured:.1f}", f"{kernel.estimated:.1f}"] for kernel in worst]
    print_table(["worst", "measured us", "estimated us"], rows, text_columns=1)


if __name__ == "__main__":
    main()
