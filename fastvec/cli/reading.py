"""The flags that select a corpus and say how to read it."""

import argparse
import sys
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from fastvec.cli.options import add_config_flags, add_flag
from fastvec.config import ReadConfig
from fastvec.corpus.corpus import Corpus
from fastvec.corpus.tokenization import Tokenization
from fastvec.corpus.vocabulary import MIN_COUNT
from fastvec.runtime.dask import connect_client
from fastvec.runtime.resources import Resources
lazy from fastvec.corpus.phrases import load_phrases


def add_corpus_arguments(
    parser: argparse.ArgumentParser,
    *,
    scheduler: bool = False,
    exclude: Collection[str] = (),
    min_count: int | None = None,
) -> None:
    """Add the corpus, the reading flags except those in `exclude`, and the resource flags.

    `min_count` is the command's default, if it differs from that of `Corpus`.
    """
    parser.add_argument(
        "source",
        metavar="CORPUS",
        nargs="+",
        help="text files with a sentence on each line, tables, globs or directories; "
        "- is standard input",
    )
    group = parser.add_argument_group("reading")
    add_config_flags(group, ReadConfig, exclude, min_count=min_count or MIN_COUNT)
    if min_count:
        parser.set_defaults(min_count=min_count)
    add_flag(group, "phrases", str, "join the phrases that `fastvec phrases` saved", metavar="FILE")
    group = parser.add_argument_group("resources")
    add_config_flags(group, Resources, progress="on a terminal")
    if scheduler:
        add_flag(group, "scheduler", str, "run on this Dask cluster", metavar="ADDRESS")
    parser.set_defaults(progress=sys.stderr.isatty())


def load_tokenization(arguments: argparse.Namespace) -> Tokenization | None:
    """Return the tokenization of `--phrases`, if it was given."""
    return load_phrases(arguments.phrases).tokenization if "phrases" in arguments else None


def read_corpus(arguments: argparse.Namespace, **overrides: Any) -> Corpus:
    """Read the corpus that the flags of `add_corpus_arguments` describe."""
    options = ReadConfig.select_options(vars(arguments)) | Resources.select_options(vars(arguments))
    return Corpus(
        arguments.source, tokenization=load_tokenization(arguments), **options | overrides
    )


def open_client(arguments: argparse.Namespace) -> AbstractContextManager[Any]:
    """Open a client of `--scheduler`, or None if that flag was not given."""
    return connect_client(arguments.scheduler) if "scheduler" in arguments else nullcontext()
