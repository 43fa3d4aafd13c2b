"""`fastvec phrases`: from a corpus to a `.fv` file of phrases, and to text with them joined."""

import argparse
from itertools import islice
from pathlib import Path

from fastvec.cli.options import (
    STANDARD_OUTPUT,
    add_config_flags,
    add_flag,
    print_json,
    resolve_output_path,
)
from fastvec.cli.outputs import check_output
from fastvec.cli.reading import add_corpus_arguments, load_tokenization
from fastvec.config import PhrasesConfig
from fastvec.corpus.corpus import Corpus, read_raw_corpus
from fastvec.corpus.joining import apply_layer
from fastvec.corpus.phrases import NPMI_THRESHOLD, create_config, find_phrases
from fastvec.corpus.raw import RawCorpus
from fastvec.corpus.tokenization import resolve_reading
from fastvec.errors import InputError
from fastvec.formats import native
from fastvec.io.atomic import atomic_write
from fastvec.runtime.resources import Resources
from fastvec.vocab import Vocab

_SHOWN_PHRASES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser, exclude=("min_count", "max_words"))
    parser.add_argument(
        "-o", "--output", required=True, type=resolve_output_path, help="the .fv file to write"
    )
    parser.add_argument(
        "--text",
        metavar="FILE",
        type=resolve_output_path,
        help="also write the corpus, line by line, with its phrases joined",
    )
    parser.add_argument("--json", action="store_true", help="print every phrase's score as JSON")
    group, defaults = parser.add_argument_group("scoring"), PhrasesConfig()
    add_flag(group, "min_count", int, f"minimum count of a phrase (default: {defaults.min_count})")
    thresholds = f"{defaults.threshold:g}, or {NPMI_THRESHOLD:g} for npmi"
    add_flag(group, "threshold", float, f"a score must exceed this (default: {thresholds})")
    add_config_flags(group, PhrasesConfig, exclude=("min_count", "threshold"))


def run_command(arguments: argparse.Namespace) -> None:
    options = vars(arguments)
    config = create_config(PhrasesConfig.select_options(options))
    outputs = [path for path in (arguments.output, arguments.text) if path is not None]
    if len({Path(path).expanduser().resolve() for path in outputs}) < len(outputs):
        raise InputError("--output and --text must be different files")
    native.check_path(arguments.output)
    for path in outputs:
        check_output(path, arguments.source)
    reading, rules = resolve_reading(options, load_tokenization(arguments))
    resources = Resources.from_options(options)
    raw = read_raw_corpus(
        arguments.source, reading, resources, tokenization=rules, require_all_words=True
    )
    phrases = find_phrases(raw.copy() if arguments.text else raw, config, resources)
    phrases.save(arguments.output)
    if arguments.text:
        joined = apply_layer(raw, phrases.tokenization["phrases"][-1], resources)
        _write_text(joined, arguments.text, resources)
    if STANDARD_OUTPUT in outputs:
        return
    if arguments.json:
        print_json({"output": arguments.output, **config.to_dict(), "scores": phrases.scores})
        return
    print(f"{arguments.output}: {len(phrases):,} phrases")
    for token, score in islice(phrases.scores.items(), _SHOWN_PHRASES):
        print(f"{score:12.3f}  {token}")


def _write_text(raw: RawCorpus, path: str, resources: Resources) -> None:
    """Write a line for each sentence of the source, so that labels stay aligned."""
    corpus = Corpus.from_raw(raw, Vocab(raw.words), resources)
    for word in map(str, raw.words):
        if word.split() != [word]:
            raise InputError(f"--text cannot hold the token {word!r}: whitespace separates tokens")
    line_count = 0
    with atomic_write(path) as stream:
        for index, words in zip(corpus.sentence_indices.tolist(), corpus.sentences(), strict=True):
            stream.write(b"\n" * (index - line_count) + " ".join(map(str, words)).encode() + b"\n")
            line_count = index + 1
        stream.write(b"\n" * (corpus.sentences_read - line_count))
