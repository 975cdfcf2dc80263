"""Lets a program end after Ctrl-C, though a loop is still running on the device."""

import atexit
import sys

from xla_gpu import library


def _cancel_if_interrupted() -> None:
    if isinstance(getattr(sys, "last_exc", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
        library.load().xg_pjrt_cancel_runs()


def install() -> None:
    """JAX's own handlers wait for every run. They were registered earlier, so they come later."""
    atexit.register(_cancel_if_interrupted)
