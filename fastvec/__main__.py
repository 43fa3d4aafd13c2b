"""The `fastvec` process, also as `python -m fastvec`."""

import gc
import sys

from fastvec.cli import main


def run_process() -> int:
    """Run a command with fewer garbage collections, which slow imports and compilation."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(run_process())
