"""Compares the fusion strategies on each module, and XLA:GPU where JAX is installed.

Each module gets a report page, and all figures go into one JSON file. The simulator's clock
predicts each strategy's time on an H200, with a page of its own. Beside XLA, both compilers make
machine code for an H100, and harness/traffic.py counts what they made. The exit status is 1 if the
strategies' results differ.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from pathlib import Path

from harness.command import RESULTS_DIFFER, Command, Statistics, argument_parser, with_progress
from harness.table import print_table, ratio, scaled
from harness.traffic import Module, assumed_trips
from harness.xla import UnavailableError, Xla

Figures = dict[str, float]

# For each figure: its title, its unit, and the size below which a difference means nothing.
FIGURES = {
    "compile_seconds": ("compile s", 1.0, 1e-9),
    "launches": ("launches", 1.0, 1.0),
    "bytes": ("MB moved", 1e6, 1.0),
    "temp_bytes": ("temporary MB", 1e6, 1e6),
}
SAMPLED_BLOCKS = 8
LARGEST_RATIO = 10  # So that no one module carries a mean.


def count(source: str, final_hlo: str, seconds: list[float], temp_bytes: int) -> Figures:
    module = Module(final_hlo)
    traffic = module.traffic(assumed_trips(source))
    workspace = max(step.workspace for step in module)
    return {
        "compile_seconds": statistics.median(seconds),
        "launches": traffic.launches,
        "bytes": traffic.bytes,
        "temp_bytes": max(temp_bytes - workspace, 0),
    }


def measure_xla(xla: Xla, path: Path, runs: int) -> Figures | None:
    """XLA keeps the better figure of compiling with and without Triton's matrix products."""
    source, attempts = path.read_text(), []
    for triton in (False, True):
        try:
            compiled = [xla.compile(source, xla_gpu_enable_triton_gemm=triton) for _ in range(runs)]
        except RuntimeError as error:
            print(f"XLA failed: {str(error).splitlines()[0]}", file=sys.stderr)
            continue
        seconds = [compilation.seconds for compilation in compiled]
        attempts.append(count(source, compiled[0].final_hlo, seconds, compiled[0].temporary_bytes))
    return {key: min(attempt[key] for attempt in attempts) for key in FIGURES} if attempts else None


def measure_ours(command: Command, path: Path, runs: int) -> Figures:
    """Our compile time is that of the whole process."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        compiled = command.statistics(path, "--arch=sm_90", "--compile-only", "--assemble")
        seconds.append(time.perf_counter() - start)
    final_hlo = command.run(path, "--arch=sm_90", "--emit=hlo")
    return count(path.read_text(), final_hlo, seconds, compiled["temp_bytes"])


def mean_ratios(results: list[Statistics]) -> Figures:
    return {
        key: statistics.geometric_mean(
            min(max(result["xla"][key], least) / max(result["ours"][key], least), LARGEST_RATIO)
            for result in results
        )
        for key, (_, _, least) in FIGURES.items()
    }


def strategy_row(workload: str, strategy: Statistics, baseline: Statistics) -> list[object]:
    if "kernels" not in strategy:
        return [workload, strategy["name"], "not compiled", *["-"] * 9]
    key = "measured_ms" if "measured_ms" in strategy else "estimated_ms"
    return [
        workload,
        strategy["name"],
        strategy["results"],
        strategy["kernels"],
        strategy["launches"],
        scaled(strategy["estimated_bytes"], "B"),
        scaled(strategy["recomputed_operations"]),
        scaled(strategy["peak_bytes"], "B"),
        f"{strategy['compile_ms']:.0f}",
        f"{strategy[key]:.3g} {key.removesuffix('_ms')}",
        ratio(baseline[key], strategy[key]) if key in baseline else "-",
        f"{strategy['predicted_ms']:.3g}" if "predicted_ms" in strategy else "-",
    ]


def print_strategies(results: list[Statistics]) -> None:
    titles = ["workload", "strategy", "results", "kernels", "launches", "moved", "recomputed"]
    rows = [
        strategy_row("" if index else result["name"], strategy, result["strategies"][0])
        for result in results
        for index, strategy in enumerate(result["strategies"])
    ]
    titles += ["peak", "compile ms", "run ms", "speed-up", "H200 ms, predicted"]
    print_table(titles, rows, text_columns=3)


def print_against_xla(results: list[Statistics], means: Figures) -> None:
    def cell(result: Statistics, key: str) -> str:
        values = (result[side][key] / FIGURES[key][1] for side in ("xla", "ours"))
        return " / ".join(f"{value:.0f}" if value >= 100 else f"{value:.3g}" for value in values)

    rows = [[result["name"], *(cell(result, key) for key in FIGURES)] for result in results]
    rows.append(["geometric mean of XLA / ours", *(f"{mean:.2f}" for mean in means.values())])
    print_table(["XLA / ours", *(title for title, _, _ in FIGURES.values())], rows, text_columns=1)


def find_xla() -> Xla | None:
    try:
        return Xla()
    except UnavailableError as error:
        print(f"XLA is left out. {error}", file=sys.stderr)
        return None


def add_predictions(build: Path, path: Path, strategies: list[Statistics]) -> None:
    report = f"--report={build / 'bench' / path.stem}.predicted.html"
    predicted = Command(build, "h200").statistics(path, report, f"--sample={SAMPLED_BLOCKS}")
    for strategy, timed in zip(strategies, predicted["strategies"], strict=True):
        if "predicted_ms" in timed:
            strategy["predicted_ms"] = timed["predicted_ms"]


def measure(command: Command, xla: Xla | None, path: Path, runs: int) -> Statistics:
    report = f"--report={command.build / 'bench' / path.stem}.html"
    compared = command.statistics(path, report, tolerated_status=RESULTS_DIFFER)
    add_predictions(command.build, path, compared["strategies"])
    result = {"name": path.stem, "arch": compared["arch"], "strategies": compared["strategies"]}
    if xla and (theirs := measure_xla(xla, path, runs)):
        result |= {"xla": theirs, "ours": measure_ours(command, path, runs)}
    return result


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=3, help="compilations to time beside XLA")
    parser.add_argument("--no-xla", action="store_true", help="leave XLA out")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs takes 1 or more")
    folder, xla = options.build / "bench", None if options.no_xla else find_xla()
    folder.mkdir(exist_ok=True)
    command = Command(options.build)
    results = [measure(command, xla, path, options.runs) for path in with_progress(options.modules)]
    print_strategies(results)
    summary: Statistics = {"workloads": results}
    if xla and (raced := [result for result in results if "xla" in result]):
        summary |= {"jax_version": xla.version, "xla_over_ours": mean_ratios(raced)}
        print_against_xla(raced, summary["xla_over_ours"])
    (folder / "results.json").write_text(json.dumps(summary, indent=1) + "\n")
    print(f"The figures are in {folder / 'results.json'}, with a page for each module beside it.")
    verdicts = {strategy["results"] for result in results for strategy in result["strategies"]}
    return RESULTS_DIFFER if "differ" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
