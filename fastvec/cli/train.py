"""`fastvec train`: from a corpus, or from saved counts, to a file of vectors."""

import argparse
import inspect
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import fastvec
from fastvec.cli.options import (
    STANDARD_OUTPUT,
    add_flag,
    add_setting_flag,
    print_json,
    resolve_output_path,
)
from fastvec.cli.outputs import check_output
from fastvec.cli.reading import add_corpus_arguments, open_client, read_corpus
from fastvec.config import (
    Doc2VecConfig,
    FastTextConfig,
    GloveConfig,
    ReadConfig,
    SvdConfig,
    Word2VecConfig,
)
from fastvec.corpus.corpus import Corpus
from fastvec.corpus.sources import resolve_source
from fastvec.errors import InputError
from fastvec.formats import registry
from fastvec.formats.config import LoadConfig, ReadRequest
from fastvec.io.files import resolve_path
from fastvec.runtime.resources import Resources
from fastvec.train.model import Model, ModelConfig
from fastvec.vectors.loading import build_output_vectors
lazy from fastvec.train.fitting import check_cluster_config

_TRAINERS: dict[str, tuple[str, type[ModelConfig]]] = {
    "skipgram": ("train_word2vec", Word2VecConfig),
    "cbow": ("train_word2vec", Word2VecConfig),
    "fasttext": ("train_fasttext", FastTextConfig),
    "doc2vec": ("train_doc2vec", Doc2VecConfig),
    "svd": ("train_svd", SvdConfig),
    "glove": ("train_glove", GloveConfig),
}
_TABLES = {
    "word": "vectors",
    "context": "context_vectors",
    "combined": "combined_vectors",
    "document": "document_vectors",
}
_FILE_FLAGS = {
    "initial": "vectors to start from, or a model to continue",
    "frozen": "the words, one on each line, whose initial vectors must not change",
    "tags": "for doc2vec, a line of whitespace-separated tags for each document",
    "checkpoint": "a .fv file to save after each epoch, and to resume from",
}
_SETTINGS = {f.name for _, config_type in _TRAINERS.values() for f in fields(config_type)} - {
    "algorithm"
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=resolve_output_path,
        help="vectors as .txt, .vec, .bin, .csv or .tsv, or the model as .fv",
    )
    parser.add_argument(
        "--format", choices=registry.OUTPUT_FORMATS, help="the format, whatever the suffix"
    )
    parser.add_argument("--vectors", choices=_TABLES, help="write W, C, W + C or the documents")
    help = "the trainer; word2vec means skipgram"
    add_flag(parser, "algorithm", _parse_algorithm, help, "skipgram", choices=_TRAINERS)
    add_flag(
        parser,
        "architecture",
        str,
        "skipgram (default) or cbow for fasttext; dbow (default) or dm for doc2vec",
        choices=("skipgram", "cbow", "dbow", "dm"),
    )
    for name, help in _FILE_FLAGS.items():
        add_flag(parser, name, str, help, metavar="FILE")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_corpus_arguments(parser, scheduler=True)
    remaining, base = set(_SETTINGS), Word2VecConfig().to_dict()
    for algorithm, (_, config_type) in _TRAINERS.items():
        defaults = {field.name: field.default for field in fields(config_type)}
        changed = [
            f"{k} {v}" for k, v in defaults.items() if base.get(k, v) != v and k in _SETTINGS
        ]
        group = parser.add_argument_group(
            "training" if config_type is Word2VecConfig else algorithm,
            f"other defaults: {', '.join(changed)}" if changed else None,
        )
        for name in filter(remaining.__contains__, defaults):
            add_setting_flag(group, config_type, name)
        remaining -= defaults.keys()


def run_command(arguments: argparse.Namespace) -> None:
    start_time = time.perf_counter()
    initial = _load_initial_model(arguments) if "initial" in arguments else None
    algorithm, options = _resolve_options(arguments, initial)
    has_subwords = algorithm == "fasttext" and arguments.vectors in (None, "word")
    format = registry.select_output_format(
        arguments.output, arguments.format, has_subwords=has_subwords
    )
    is_whole = registry.FORMATS[format].holds_models and not arguments.vectors
    check_output(arguments.output, arguments.source)
    _check_outputs(
        arguments, algorithm, may_replace_initial=is_whole and isinstance(initial, Model)
    )
    with _open_source(arguments, options) as source:
        if isinstance(source, Corpus) and algorithm != "doc2vec":
            registry.select_output_format(arguments.output, format, source.vocab.words)
        tags = {tag for document_tags in options.get("tags", ()) for tag in document_tags}
        registry.select_output_format(arguments.output, format, tags)
        model = getattr(fastvec, _TRAINERS[algorithm][0])(source, **options)

    if is_whole:
        registry.write_contents(arguments.output, format, model.to_contents())
    else:
        is_summed = algorithm == "glove" and model.vectors.words == model.context_vectors.words
        default = "combined" if is_summed else "document" if algorithm == "doc2vec" else "word"
        table = getattr(model, _TABLES[arguments.vectors or default])
        table.save(arguments.output, format, threads=options.get("threads"))
    _print_summary(arguments, model, time.perf_counter() - start_time)


def _parse_algorithm(text: str) -> str:
    return "skipgram" if text == "word2vec" else text  # argparse would suggest doc2vec


def _load_initial_model(arguments: argparse.Namespace) -> Any:
    """Return the model to continue, or the vectors to start from."""
    request = ReadRequest(LoadConfig())
    with registry.open_contents(arguments.initial, request, "vectors", "model") as contents:
        model = Model.from_contents(contents) if contents.kind == "model" else None
        is_continued = model is not None and isinstance(model.config, Word2VecConfig)
        return model if is_continued else build_output_vectors(contents)


def _resolve_options(arguments: argparse.Namespace, initial: Any) -> tuple[str, dict[str, Any]]:
    """Return the algorithm and its trainer's keywords. A flag that it would ignore is an error."""
    flags, options = vars(arguments), dict[str, Any]()
    algorithm = flags.get("algorithm", "skipgram")
    if isinstance(initial, Model) and (old := initial.config):
        names = {FastTextConfig: "fasttext", Doc2VecConfig: "doc2vec"}
        algorithm = flags.get("algorithm", names.get(type(old), old.algorithm))
        options = old.to_dict() if type(old) is _TRAINERS[algorithm][1] else {"dim": old.dim}
    elif initial is not None:
        options = {"dim": initial.dim}
    name, config_type = _TRAINERS[algorithm]
    accepted = {*inspect.signature(getattr(fastvec, name)).parameters}
    if config_type is Word2VecConfig:
        options["algorithm"] = algorithm
    elif issubclass(config_type, Word2VecConfig):
        accepted.add("architecture")
        options |= {"algorithm": flags["architecture"]} if "architecture" in flags else {}
    for flag in (*_SETTINGS, *_FILE_FLAGS, "architecture"):
        if flag in flags and flag not in accepted:
            raise InputError(f"--{flag.replace('_', '-')} does not apply to {algorithm}")
    options |= {flag: flags[flag] for flag in (*_SETTINGS, "checkpoint") if flag in flags}
    config = config_type.from_options(options)  # an invalid value fails before any reading
    if "scheduler" in flags and isinstance(config, Word2VecConfig):
        check_cluster_config(config)
    if "cbow_mean" in flags and config.algorithm not in ("cbow", "dm"):
        raise InputError(f"--cbow-mean does not apply to {config.algorithm}")

    if initial is not None:
        options["initial"] = initial
    if "frozen" in flags:
        options["frozen"] = _read_lines(arguments, "frozen").vocab.words
    if "tags" in flags:
        lines = _read_lines(arguments, "tags")
        tags = dict(zip(lines.sentence_indices.tolist(), lines.sentences(), strict=True))
        options["tags"] = [tags.get(index, []) for index in range(lines.sentences_read)]
    return algorithm, options | Resources.select_options(flags)


def _read_lines(arguments: argparse.Namespace, flag: str) -> Corpus:
    path, encoding = vars(arguments)[flag], vars(arguments).get("encoding", ReadConfig.encoding)
    try:
        return Corpus(path, min_count=1, encoding=encoding)
    except InputError as error:
        raise InputError(f"--{flag} {path}: {error}") from error


def _check_outputs(
    arguments: argparse.Namespace, algorithm: str, may_replace_initial: bool
) -> None:
    """Raise if the output or the checkpoint would overwrite another file of this command."""
    if arguments.vectors == "document" and algorithm != "doc2vec":
        raise InputError(f"--vectors document does not apply to {algorithm}")
    inputs = {
        name: vars(arguments)[name]
        for name in ("initial", "frozen", "tags", "phrases")
        if name in arguments
    }
    if "checkpoint" in arguments:
        check_output(arguments.checkpoint, [*arguments.source, *inputs.values()])
        paths = arguments.output, arguments.checkpoint
        if len({os.path.realpath(resolve_path(path)) for path in paths}) < 2:
            raise InputError("--output and --checkpoint must be different files")
    if may_replace_initial:  # a whole model keeps every word of the one that it continues
        del inputs["initial"]
    check_output(arguments.output, inputs.values())


@contextmanager
def _open_source(arguments: argparse.Namespace, options: dict[str, Any]) -> Iterator[Any]:
    """Yield what to train on, and add to `options` whatever the trainer needs to read it."""
    source = resolve_source(arguments.source)
    with open_client(arguments) as client:
        options |= {"client": client} if client else {}
        if source.kind != "counts" and not isinstance(options.get("initial"), Model):
            yield read_corpus(arguments, client=client)
            return
        if "phrases" in arguments:
            raise InputError("--phrases cannot apply to saved counts or to a continued model")
        options |= ReadConfig.select_options(vars(arguments))
        yield source.value if source.kind == "counts" else source


def _print_summary(arguments: argparse.Namespace, model: Model, seconds: float) -> None:
    sizes, dim = {"words": len(model.vectors)}, model.vectors.dim
    if model.document_vectors is not None:
        sizes["documents"] = len(model.document_vectors)
    if arguments.json:
        losses = [None if math.isnan(loss) else loss for loss in model.losses]
        summary = {"output": arguments.output, **sizes, "seconds": seconds}
        print_json(summary | {"losses": losses, "settings": model.settings})
    elif arguments.output != STANDARD_OUTPUT:
        description = ", ".join(f"{size:,} {name}" for name, size in sizes.items())
        print(f"{arguments.output}: {description}, dim {dim}, in {seconds:.1f} s")
