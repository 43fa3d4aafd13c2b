"""The `fastvec` command. Results go to standard output, progress and errors to standard error."""

import argparse
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from fastvec import __version__
from fastvec.errors import FastvecError
lazy from fastvec.config.base import find_similar_name

# Each command is a module with `add_arguments(parser)` and `run_command(arguments)`.
# Only the one that is selected is imported.
COMMANDS = {
    "demo": "train on Python's own documentation and show some neighbors",
    "train": "train vectors on a corpus or on saved counts",
    "count": "count the pairs of words in a corpus",
    "phrases": "find collocations and join them into single tokens",
    "similar": "list the nearest neighbors of words",
    "analogy": "answer the analogy: A is to B as C is to what?",
    "evaluate": "score vectors on similarity and analogy sets",
    "convert": "save vectors in another format",
    "equivalence": "compare SGNS with shifted PMI, after Levy and Goldberg",
    "plot": "plot words, singular values or the loss",
    "benchmark": "measure training and counting speed on this CPU",
    "gensim-wheel": "build a wheel named gensim that forwards to fastvec.gensim",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Reject unknown arguments in the command's own parser, which knows its flags."""
        arguments, unknown = super().parse_known_args(args, namespace)
        if unknown:
            flags = {flag[2:].replace("-", "_"): flag for flag in self._option_string_actions}
            name = unknown[0].partition("=")[0].lstrip("-").replace("-", "_")
            similar = unknown[0].startswith("-") and find_similar_name(name, flags)
            hint = f"; did you mean {flags[similar]}?" if similar else ""
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return arguments, unknown


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    argv = sys.argv[1:] if argv is None else list(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a word may be outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    hook, sys.unraisablehook = sys.unraisablehook, _reraise_interrupt
    try:
        arguments = _build_parser(argv[0] if argv else None).parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would raise a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("fastvec: interrupted", file=sys.stderr)
        return 130
    except (FastvecError, OSError, MemoryError) as error:
        print(f"fastvec: error: {_format_error(error)}", file=sys.stderr)
        return 1
    finally:
        sys.unraisablehook = hook
    return 0


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print("fastvec: warning:", *str(message).splitlines(), file=sys.stderr)


def _reraise_interrupt(unraisable: Any) -> None:
    """Raise SIGINT again after Python ignored it in a destructor, as during compilation."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(unraisable)


def _build_parser(selected: str | None) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fastvec",
        description="Fast vectors for words, documents and other sequence items, on a CPU.",
        epilog="Start with `fastvec demo`. `fastvec COMMAND --help` lists a command's flags.",
    )
    parser.add_argument("--version", action="version", version=f"fastvec {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == selected:
            module = importlib.import_module(f"fastvec.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run_command)
    return parser


def _format_error(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines()) or type(error).__name__
