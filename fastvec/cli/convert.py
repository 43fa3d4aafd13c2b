"""`fastvec convert`: vectors or a model in another format."""

import argparse

from fastvec.cli import querying
from fastvec.cli.options import add_flag, resolve_output_path
from fastvec.cli.outputs import check_output
from fastvec.config.constraints import SETTINGS
from fastvec.formats import native, registry
from fastvec.integrations.projector import export_projector
from fastvec.vectors.loading import build_output_vectors
from fastvec.vectors.writing import output_format, save_vectors
lazy from fastvec.gensim.phrases import Phrases


def add_arguments(parser: argparse.ArgumentParser) -> None:
    querying.add_vectors_arguments(parser)
    parser.add_argument(
        "output",
        metavar="OUT",
        type=resolve_output_path,
        help=f"a path or URL with one of the suffixes {', '.join(registry.FORMAT_BY_SUFFIX)}",
    )
    parser.add_argument(
        "--format",
        choices=(*registry.OUTPUT_FORMATS, "projector"),
        help="output format, instead of the suffix's; projector writes a directory for TensorBoard",
    )
    add_flag(parser, "threads", int, SETTINGS["threads"].help)


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.format == "projector":
        export_projector(querying.read_vectors(arguments), arguments.output)
        return
    format = output_format(arguments.output, arguments.format)
    request = querying.build_request(arguments)
    check_output(arguments.output, filter(None, [arguments.vectors, vars(arguments).get("keys")]))
    # From .fv to .fv, the conversion extracts the vectors of a model.
    is_extraction = format == "fv" and native.read_kind(arguments.vectors) is not None
    is_whole = request.config.limit is None and not is_extraction
    kinds = ("vectors", "model", "phrases") if is_whole and format == "fv" else ("vectors", "model")
    with registry.open_contents(arguments.vectors, request, *kinds) as contents:
        format = registry.select_output_format(
            arguments.output, arguments.format, has_subwords="subwords" in contents
        )
        is_whole &= registry.FORMATS[format].holds_models
        vectors = None if is_whole else build_output_vectors(contents)
    if contents.kind == "phrases":  # a pickle may hold only counts, which loading scores
        Phrases.load(arguments.vectors).save(arguments.output)
    elif vectors is None:
        registry.write_contents(arguments.output, format, contents)
    else:
        save_vectors(vectors, arguments.output, format, request.threads)
