"""The dense table of word vectors."""

from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from fastvec.errors import InputError
from fastvec.io.files import PathLike
from fastvec.runtime.resources import Resources
from fastvec.validation import check_choice
from fastvec.vectors import dense_search, search
from fastvec.vectors.queries import Table, as_table
from fastvec.vocab import Vocab, Word
lazy from fastvec.corpus.documents import read_documents
lazy from fastvec.corpus.tokenization import as_tokenization
lazy from fastvec.vectors.documents import average_documents
lazy from fastvec.vectors.writing import save_vectors

DOCUMENT_WEIGHTINGS = ("uniform", "sif")


class Vectors(Table):
    """Words and their dense vectors.

    Args:
        words: Distinct strings or integers, or a `Vocab`, which is shared.
        matrix: One row for each word. A float32 matrix with contiguous rows is shared, and any
            other is converted.
        counts: The count of each word, if known.
        tokenization: How the training text was tokenized: `Corpus.tokenization`.

    Raises:
        InputError: A word is repeated, or `matrix` or `counts` does not match `words`.

    Example:
        >>> Vectors(["cat", "dog", "car"], [[1, 0], [1, 1], [0, 1]]).most_similar("cat")[0][0]
        'dog'
    """

    _tokenization: Mapping[str, Any] | None = None  # absent from pickles of release 0.1.0

    def __init__(
        self,
        words: Vocab | Iterable[Word],
        matrix: Any,
        counts: ArrayLike | None = None,
        tokenization: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(words, matrix, counts)
        self.tokenization = tokenization

    @property
    def tokenization(self) -> Mapping[str, Any] | None:
        """How the training text was tokenized, as `tokenize` accepts it, or None if unknown."""
        return self._tokenization

    @tokenization.setter
    def tokenization(self, rules: Mapping[str, Any] | None) -> None:
        self._tokenization = None if rules is None else as_tokenization(rules)

    def _convert_matrix(self, matrix: Any) -> np.ndarray:
        try:
            array = np.asarray(matrix)
        except ValueError as error:
            raise InputError("every row of the matrix must have the same length") from error
        if array.dtype == np.float32 and array.flags.aligned and array.strides[-1:] == (4,):
            return array
        if array.dtype.kind not in "fiub":
            raise InputError(f"the matrix must be a dense array of numbers, not {array.dtype}")
        return np.array(array, np.float32, order="C")

    def __getitem__(self, words: Any) -> np.ndarray:
        if type(words) in (str, int) and (row := self._vocab.index.get(words)) is not None:
            return self.matrix[row].copy()  # the fast path for lookups in a loop
        return super().__getitem__(words)

    def get_word_vectors(self, words: Sequence[Word]) -> np.ndarray:
        return self.matrix[self._vocab.get_indices(words)]

    def iter_cosine_blocks(
        self, queries: np.ndarray, rows: search.Rows, threads: int | None = None
    ) -> search.Blocks:
        matrix = self._convert_matrix(self.matrix)  # its dtype can be reassigned in place
        return dense_search.iter_cosine_blocks(matrix, queries, rows, threads)

    def embed_documents(
        self,
        documents: Iterable[Any],
        weighting: str = "uniform",
        *,
        prose: bool | None = None,
        threads: int | None = None,
    ) -> np.ndarray:
        """Compute the mean word vector of each document.

        Args:
            documents: Raw strings or token lists. They are read as `tokenization` records.
            weighting: "uniform", or "sif", which scales each word by a / (a + p), where p is its
                relative frequency in `counts` and a is 0.001.
            prose: Lowercase and drop punctuation. None follows `tokenization`.
            threads: The maximum number of threads, by default one for each core.

        Returns:
            A float32 row for each document. Tokens without a vector are skipped, and a document
            with no other token gets zeros.

        Raises:
            InputError: `documents` is one string, or `weighting` is "sif" and `counts` is None.

        Example:
            >>> vectors.embed_documents(["the cat sat", "a dog"], weighting="sif").shape
            (2, 100)
        """
        check_choice("weighting", weighting, DOCUMENT_WEIGHTINGS)
        resources = Resources(threads=threads)
        raw = read_documents(documents, as_tokenization(self.tokenization, prose), resources)
        return average_documents(self, raw, weighting, resources)

    def _find_top_k(
        self, queries: np.ndarray, rows: search.Rows, k: int, threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return dense_search.find_top_k(self._convert_matrix(self.matrix), queries, rows, k, threads)

    def save(
        self, path: PathLike | IO[bytes], format: str | None = None, *, threads: int | None = None
    ) -> None:
        """Write the vectors to a path or URL, atomically, or to an open binary stream.

        Args:
            path: The destination. A final suffix such as .gz or .zip selects compression.
            format: "text", "glove" (text with no header), "binary", "csv", "tsv", "fv" or
                "fasttext". By default the suffix selects it: .txt or .vec, .bin, .csv, .tsv, .fv.
                For `SubwordVectors`, .bin is "fasttext".
            threads: The maximum number of threads, by default one for each core.

        Raises:
            InputError: The format is unknown, or cannot represent one of the words.

        Example:
            >>> vectors.save("vectors.fv")
        """
        save_vectors(self, path, format, threads)


def as_vectors(source: Any) -> Vectors:
    """Return `source` if it is a dense table, or else the result of its `to_vectors()`."""
    table = as_table(source)
    if not isinstance(table, Vectors):
        raise InputError(f"expected Vectors, such as model.vectors, not {type(source).__name__}")
    return table
