"""Saving vectors."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from fastvec.formats import registry
from fastvec.formats.native import Contents
from fastvec.io.atomic import Target
from fastvec.vocab import Word


def output_format(path: Target, format: str | None = None, words: Iterable[Word] = ()) -> str:
    """Return the format that `Vectors.save` would write, so that a long job can fail early.

    Args:
        path: A path, a URL or a binary stream.
        format: The name of a format. By default the suffix of `path` selects it. `SubwordVectors`
            differ in one case: they write `.bin` as "fasttext".
        words: The words that will be saved.

    Returns:
        The name of the format.

    Raises:
        InputError: No format matches `path`, or the format cannot represent one of `words`.

    Example:
        >>> output_format("vectors.vec.gz")
        'text'
    """
    return registry.select_output_format(path, format, words)


def collect_fields(vectors: Any) -> dict[str, Any]:
    """Return the `.fv` fields of a `Vectors` or a `SubwordVectors`."""
    fields = {
        name: getattr(vectors, name) for name in ("words", "matrix", "counts", "tokenization")
    }
    if hasattr(vectors, "input_matrix"):
        fields |= {name: getattr(vectors, name) for name in ("input_matrix", "bucket_ids")}
        fields["subwords"] = asdict(vectors.hasher)
    return fields


def save_vectors(
    vectors: Any, path: Target, format: str | None = None, threads: int | None = None
) -> None:
    """Implement `Vectors.save`."""
    contents = Contents.from_fields("vectors", **collect_fields(vectors))
    registry.write_contents(path, format, contents, threads)
