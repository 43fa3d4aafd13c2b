"""`KeyedVectors`: gensim's mutable table of keys, vectors and attributes."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastvec.formats import gensim_fields
from fastvec.gensim import evaluation, matrices, queries, saving, word2vec_format
from fastvec.gensim.errors import UnsupportedError
from fastvec.io.container import Contents
from fastvec.io.files import PathLike
from fastvec.runtime.buffers import require_memory
from fastvec.validation import MAX_DIM, MAX_WORDS, check_int
from fastvec.vectors import editing
from fastvec.vectors.loading import build_output_vectors
from fastvec.vectors.search import normalize_rows
from fastvec.vectors.table import Vectors
from fastvec.vectors.terms import is_word
from fastvec.vocab import UnknownWordError, Vocab, Word, as_words
lazy from fastvec.gensim.fasttext_vectors import FastTextKeyedVectors

__all__ = ["KeyedVectors", "Word2VecKeyedVectors"]


class KeyedVectors:
    """Keys and their vectors, with the attributes and methods of gensim's class of this name.

    Every attribute may be modified, because nothing derived is cached.

    Args:
        vector_size: The number of components of each vector.
        count: The number of rows to preallocate for `add_vector` and `add_vectors`.
        dtype: The type of `vectors`.
        mapfile_path: Must be None.

    Example:
        >>> wv = KeyedVectors(2)
        >>> wv.add_vectors(["tea", "cup"], [[1, 0], [3, 4]])
        >>> wv.most_similar("tea")[0][0]
        'cup'
    """

    index_to_key: list[Any]  # None marks a preallocated row
    key_to_index: dict[Word, int]
    _tokenization: Mapping[str, Any] | None = None  # of vectors that fastvec's own trainers made

    def __init__(
        self,
        vector_size: int,
        count: int = 0,
        dtype: DTypeLike = np.float32,
        mapfile_path: None = None,
    ) -> None:
        if mapfile_path is not None:
            raise UnsupportedError("mapfile_path is not supported; save, then load with mmap='r'")
        self.vector_size = check_int("vector_size", vector_size, 0, MAX_DIM)
        count = check_int("count", count, 0, MAX_WORDS)
        require_memory(count * (8 + self.vector_size * np.dtype(dtype).itemsize), f"count={count}")
        editing.set_keys(self, [None] * count)
        self.vectors: np.ndarray = np.zeros((count, self.vector_size), dtype)
        self.vectors_lockf: np.ndarray = np.ones(1, np.float32)
        self.expandos: dict[str, np.ndarray] = {}
        self.next_index, self.mapfile_path = 0, None
        self.lifecycle_events: list[dict[str, Any]] | None = []

    most_similar, most_similar_cosmul = queries.most_similar, queries.most_similar_cosmul
    similar_by_key, similar_by_word = queries.similar_by_key, queries.similar_by_word
    similar_by_vector, get_mean_vector = queries.similar_by_vector, queries.get_mean_vector
    similarity, n_similarity = queries.similarity, queries.n_similarity
    distance, distances, wmdistance = queries.distance, queries.distances, queries.wmdistance
    closer_than, words_closer_than = queries.closer_than, queries.words_closer_than
    rank, rank_by_centrality = queries.rank, queries.rank_by_centrality
    doesnt_match, most_similar_to_given = queries.doesnt_match, queries.most_similar_to_given
    relative_cosine_similarity = queries.relative_cosine_similarity
    cosine_similarities = staticmethod(queries.cosine_similarities)
    evaluate_word_analogies = evaluation.evaluate_word_analogies
    evaluate_word_pairs = evaluation.evaluate_word_pairs
    load_word2vec_format = classmethod(word2vec_format.load_word2vec_format)
    save_word2vec_format = word2vec_format.save_word2vec_format
    intersect_word2vec_format = word2vec_format.intersect_word2vec_format
    save, add_lifecycle_event = saving.save, saving.add_lifecycle_event

    def to_vectors(self) -> Vectors:
        """Return a `fastvec.Vectors` that shares the keys, and the matrix if it is float32.

        It takes constant time, and is valid until keys are added or reordered.

        Example:
            >>> rows, cosines = wv.to_vectors().neighbors(["tea", "cup"], topn=1)
        """
        return Vectors(self._get_vocab(), self.vectors, tokenization=self._tokenization)

    def __str__(self) -> str:
        return f"{type(self).__name__}<vector_size={self.vector_size}, {len(self)} keys>"

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __iter__(self) -> Iterator[Word]:
        return iter(self.index_to_key)

    def __contains__(self, key: Any) -> bool:
        return key in self.key_to_index

    def __getitem__(self, keys: Any) -> np.ndarray:
        if is_word(keys):
            return self.get_vector(keys)
        return self.vectors[[self.get_index(key) for key in keys]]

    def __setitem__(self, keys: Word | list[Word], weights: ArrayLike) -> None:
        self.add_vectors(keys, weights, replace=True)

    def has_index_for(self, key: Word) -> bool:
        """Return whether `key` has a row."""
        return key in self.key_to_index

    def get_index(self, key: Word, default: int | None = None) -> int:
        """Return the row of `key`, or else `default`, or raise KeyError. An integer is a key."""
        if (row := self.key_to_index.get(key, default)) is None:
            error = UnknownWordError(key, self.key_to_index)
            if isinstance(key, Integral):
                error.add_note(f"A key is never a row index. For that row, use .vectors[{key}].")
            raise error
        return row

    def get_vector(self, key: Any, norm: bool = False) -> np.ndarray:
        """Return a read-only view of the vector of `key`, or with `norm` a copy of length 1."""
        vector = self.vectors[self.get_index(key)]
        if norm:  # in float64, as queries normalize their terms
            exact = vector.astype(np.float64)
            vector = (exact / (math.sqrt(exact.dot(exact)) or 1)).astype(vector.dtype)
        vector.setflags(write=False)
        return vector

    word_vec = get_vector

    def add_vector(self, key: Word, vector: ArrayLike) -> int:
        """Add one key like `add_vectors`, and return its row."""
        self.add_vectors(key, vector)
        return self.key_to_index[key]

    def add_vectors(
        self,
        keys: Any,
        weights: Any,
        extras: Mapping[str, ArrayLike] | None = None,
        replace: bool = False,
    ) -> None:
        """Add keys in the preallocated rows, then at the end, with attributes from `extras`.

        A known key changes only with `replace`.
        """
        if is_word(keys):
            keys, weights = [keys], np.reshape(weights, (1, -1))
        editing.add_rows(self, keys, weights, extras or {}, replace)

    def vectors_for_all(
        self, keys: Iterable[Word], allow_inference: bool = True, copy_vecattrs: bool = False
    ) -> KeyedVectors:
        """Return a new table of the `keys` that have a row, or with `allow_inference` a vector."""
        has_vector: Any = self.__contains__ if allow_inference else self.has_index_for
        keys = as_words(filter(has_vector, dict.fromkeys(keys)))
        subset = KeyedVectors._from_rows(keys, self[keys])
        if copy_vecattrs:
            rows = self._get_vocab().find_indices(keys)
            subset.expandos |= {name: np.append(v, 0)[rows] for name, v in self.expandos.items()}
        return subset

    def allocate_vecattrs(
        self, attrs: Iterable[str] | None = None, types: Iterable[DTypeLike] | None = None
    ) -> None:
        """Give the attributes `attrs` of these `types`, or all that exist, a value for each key."""
        if attrs is None:
            attrs, types = self.expandos, [values.dtype for values in self.expandos.values()]
        for name, dtype in zip(attrs, types or (), strict=True):
            editing.allocate_attribute(self, name, dtype)

    def set_vecattr(self, key: Word, attr: str, val: Any) -> None:
        """Set the attribute `attr` of `key`."""
        row, dtype = self.get_index(key), type(val) if np.isscalar(val) else object
        editing.allocate_attribute(self, attr, dtype)[row] = val

    def get_vecattr(self, key: Word, attr: str) -> Any:
        """Return the attribute `attr` of `key`, such as its "count"."""
        return self.expandos[attr][self.get_index(key)]

    def resize_vectors(self, seed: int | None = 0) -> None:
        """Give every key a row. New rows get word2vec's random initial values."""
        if self.vectors.shape != (shape := (len(self), self.vector_size)):
            self.vectors = matrices.resize_inputs(
                self.vectors, shape, seed, self.expandos.get("count")
            )
        self.allocate_vecattrs()

    def sort_by_descending_frequency(self) -> None:
        """Reorder the keys, with their vectors and attributes, by descending "count"."""
        editing.sort_rows(self, "count")

    @property
    def norms(self) -> np.ndarray:
        """The current length of each vector."""
        dtype = np.result_type(self.vectors, 1.0)  # integer squares would overflow
        return np.sqrt(np.vecdot(self.vectors, self.vectors, dtype=dtype))

    @norms.setter
    def norms(self, value: None) -> None:
        if value is not None:
            raise UnsupportedError("norms is computed from vectors, and can only be set to None")

    def fill_norms(self, force: bool = False) -> None:
        """Do nothing, because norms are never cached."""

    def get_normed_vectors(self) -> np.ndarray:
        """Return a copy of `vectors` with rows of length 1."""
        return normalize_rows(self.vectors).astype(self.vectors.dtype, copy=False)

    def unit_normalize_all(self) -> None:
        """Scale every vector to length 1, in place."""
        self.vectors[:] = self.get_normed_vectors()

    def init_sims(self, replace: bool = False) -> None:
        """Call `unit_normalize_all` if `replace`."""
        if replace:
            self.unit_normalize_all()

    @classmethod
    def load(cls, fname: PathLike, mmap: str | None = None) -> KeyedVectors:
        """Open the vectors of a `.fv` file or of a file that gensim saved. No pickled code runs.

        With mmap="r", the arrays stay on disk and are read-only. Vectors with n-grams are
        returned as `FastTextKeyedVectors`.

        Raises:
            FormatError: The file holds no vectors, or is corrupt.
        """
        with saving.open_saved_file(fname, mmap, "vectors", "model") as contents:
            return cls._from_contents(contents, mmap)

    @classmethod
    def _from_rows(cls, keys: list[Word], matrix: np.ndarray) -> Self:
        """Return a table whose counts, as in gensim, only record the order of `keys`."""
        table = cls(matrix.shape[1])
        editing.set_keys(table, keys)
        table.vectors, table.expandos["count"] = matrix, np.arange(len(keys), 0, -1)
        return table

    @classmethod
    def _from_contents(cls, contents: Contents, mmap: str | None) -> KeyedVectors:
        table, matrix = cls._create_for(contents, mmap), contents["matrix"]
        matrix = matrix if "keyed_vectors" in contents else build_output_vectors(contents).matrix
        matrix = contents.get("exact_matrix", matrix).reshape(matrix.shape)
        editing.set_keys(table, list(contents["words"]))
        table.key_to_index.update(gensim_fields.decode_aliases(contents))
        table.vectors = matrices.load_matrix(matrix, mmap)
        vars(table).update(gensim_fields.decode_table(contents, type(table)))
        return table

    @classmethod
    def _create_for(cls, contents: Contents, mmap: str | None) -> KeyedVectors:
        if "subwords" in contents:
            return FastTextKeyedVectors._create_for(contents, mmap)
        return cls(contents["matrix"].shape[1])

    def _to_contents(self, ignore: Collection[str]) -> Contents:
        return gensim_fields.build_table_contents(self._collect_fields(ignore))

    def _collect_fields(self, ignore: Collection[str]) -> dict[str, Any]:
        return gensim_fields.encode_table(vars(self), ignore)

    def _clear_vectors(self) -> None:
        self.vectors = np.zeros((0, self.vector_size), np.float32)

    def _get_vocab(self) -> Vocab:
        return Vocab.from_containers(self.index_to_key, self.key_to_index)


Word2VecKeyedVectors = KeyedVectors
