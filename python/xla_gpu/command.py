"""The script that a wheel installs as xla-gpu-run."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = Path(__file__).resolve().parent / "lib" / "xla-gpu-run"
    os.execv(program, ["xla-gpu-run", *sys.argv[1:]])
