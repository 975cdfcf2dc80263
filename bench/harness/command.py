"""Running xla-gpu-run over the workloads, and the arguments that every driver takes."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WORKLOADS = Path(__file__).resolve().parent.parent / "workloads"
RESULTS_DIFFER = 1

Statistics = dict[str, Any]


@dataclass(frozen=True)
class Command:
    """The xla-gpu-run of one build folder."""

    build: Path
    model: str = ""  # The GPU whose times the simulator predicts, if any.

    def run(self, module: Path, *flags: str, tolerated_status: int = 0) -> str:
        """Returns what it prints. Ends the benchmark with its message if it fails."""
        words = [str(self.build / "xla-gpu-run"), str(module), "--no-cache", *flags]
        environment = os.environ | ({"XLA_GPU_SIM_MODEL": self.model} if self.model else {})
        ended = subprocess.run(
            words, env=environment, capture_output=True, text=True, errors="replace", check=False
        )
        if ended.returncode not in (0, tolerated_status):
            sys.exit(f"{' '.join(words)} ended with status {ended.returncode}:\n{ended.stderr}")
        return ended.stdout

    def statistics(self, module: Path, *flags: str, tolerated_status: int = 0) -> Statistics:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "statistics.json")
            self.run(module, *flags, f"--stats={path}", tolerated_status=tolerated_status)
            statistics: Statistics = json.loads(path.read_text())
        return statistics

    def sampled_steps(self, module: Path, blocks: int, *flags: str) -> list[Statistics]:
        """The steps of a run on a simulated H100 that executes a few blocks of each kernel."""
        statistics = self.statistics(
            module, "--arch=sm_90", "--bench", f"--sample={blocks}", *flags
        )
        return [step for step in statistics["steps"] if step["runs"]]


def find_module(name: str) -> Path:
    for path in (Path(name), WORKLOADS / f"{name}.hlo"):
        if path.is_file():
            return path
    raise argparse.ArgumentTypeError(f"'{name}' is neither a file nor a workload in {WORKLOADS}")


def argument_parser(purpose: str | None, defaults: Sequence[str] = ()) -> argparse.ArgumentParser:
    """Without `defaults`, a driver that is given no module takes every workload."""
    modules = [find_module(name) for name in defaults] or sorted(WORKLOADS.glob("*.hlo"))
    parser = argparse.ArgumentParser(
        description=purpose, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "modules", nargs="*", type=find_module, default=modules, help="workload names or HLO files"
    )
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    return parser


def with_progress(modules: Sequence[Path]) -> Iterator[Path]:
    for number, module in enumerate(modules, 1):
        print(f"[{number}/{len(modules)}] {module.stem}", file=sys.stderr, flush=True)
        yield module
