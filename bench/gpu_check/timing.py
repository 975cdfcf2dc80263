"""The device's time for one run, whichever compiler made it.

It is the smaller of two upper bounds: the mean of runs queued back to back, and the median span
from a run's first kernel to its last under the profiler. A host that cannot keep up lengthens
both, so the kernels' own time is given too.
"""

from __future__ import annotations

import json
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

PROFILED_RUNS = 5
MOST_QUEUED_RUNS = 200
QUEUE_SECONDS = 0.02
LONG_RUN_SECONDS = 0.05  # Such a run is steady, and is timed only once by each method.
PAUSE_SECONDS = 0.012  # After each profiled run, so that the trace shows where it ends.
LEAST_PAUSE_SECONDS = 0.010


class Contender(Protocol):
    def run(self) -> None:
        """Queues one run."""

    def wait(self) -> None: ...


@dataclass(frozen=True)
class Interval:
    start: float
    end: float


@dataclass(frozen=True)
class Timing:
    seconds: float
    kernel_seconds: float | None  # With no gaps between them. None without the profiler.


def queued_seconds(contender: Contender, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        contender.run()
    contender.wait()
    return (time.perf_counter() - start) / count


def span(run: list[Interval]) -> float:
    return max(step.end for step in run) - run[0].start


def split_into_runs(events: list[dict[str, Any]]) -> list[list[Interval]]:
    """The device's work in a Chrome trace, cut at the pauses."""
    kinds = ("kernel", "gpu_memcpy", "gpu_memset")
    steps = [
        Interval(event["ts"] / 1e6, (event["ts"] + event["dur"]) / 1e6)
        for event in events
        if event.get("cat") in kinds
    ]
    runs: list[list[Interval]] = []
    end = float("-inf")
    for step in sorted(steps, key=lambda step: step.start):
        if step.start - end > LEAST_PAUSE_SECONDS:
            runs.append([])
        runs[-1].append(step)
        end = max(end, step.end)
    return runs


def profile(contender: Contender, count: int) -> list[list[Interval]]:
    """PyTorch's profiler sees every kernel of the process, those within graphs too."""
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(count):
            contender.run()
            contender.wait()
            time.sleep(PAUSE_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(trace))
        return split_into_runs(json.loads(trace.read_text())["traceEvents"])


def measure(contender: Contender, has_profiler: bool) -> Timing:
    """The contender must have run once already."""
    once = queued_seconds(contender, 1)
    is_long = once >= LONG_RUN_SECONDS
    if not is_long:
        once = queued_seconds(contender, 2)
    count = max(1, min(MOST_QUEUED_RUNS, int(QUEUE_SECONDS / once)))
    queued = statistics.median(queued_seconds(contender, count) for _ in range(1 if is_long else 3))
    wanted = 1 if is_long else PROFILED_RUNS
    runs = profile(contender, wanted) if has_profiler else []
    if len(runs) != wanted:
        return Timing(queued, None)
    median = sorted(runs, key=span)[wanted // 2]
    return Timing(min(queued, span(median)), sum(step.end - step.start for step in median))
