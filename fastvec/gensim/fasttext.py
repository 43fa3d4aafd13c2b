"""`FastText`, and the functions for fastText's `.bin` files."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastvec.config import FastTextConfig
from fastvec.corpus.trimming import TrimRule
from fastvec.formats import registry
from fastvec.formats.config import LoadConfig
from fastvec.gensim import matrices, training
from fastvec.gensim.callbacks import CallbackAny2Vec
from fastvec.gensim.errors import UnsupportedError
from fastvec.gensim.fasttext_vectors import FastTextKeyedVectors
from fastvec.gensim.parameters import as_integer
from fastvec.gensim.reading import Text
from fastvec.gensim.word2vec import Word2Vec
from fastvec.io.atomic import Target
from fastvec.io.container import Contents
from fastvec.io.files import PathLike
from fastvec.train.initialization import list_subword_rows
from fastvec.train.weights import Weights, as_trainable
from fastvec.validation import check_encoding

__all__ = [
    "FastText",
    "FastTextKeyedVectors",
    "load_facebook_model",
    "load_facebook_vectors",
    "save_facebook_model",
]


class FastText(Word2Vec):
    """Word2Vec with character n-grams, with the arguments and defaults of gensim's class.

    Args:
        min_n, max_n: The range of n-gram lengths. With max_n below min_n there are no n-grams.
        bucket: The number of hash buckets. Only those in use take memory.
        word_ngrams: Must be 1. The other arguments are those of `Word2Vec`.

    Example:
        >>> neighbors = FastText(corpus_file="wiki.txt").wv.most_similar("kiing")
    """

    wv: FastTextKeyedVectors
    _config_type = FastTextConfig

    def __init__(
        self,
        sentences: Any = None,
        corpus_file: PathLike | None = None,
        sg: int = 0,
        hs: int = 0,
        vector_size: int = 100,
        alpha: float = 0.025,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        word_ngrams: int = 1,
        sample: float = 1e-3,
        seed: int | None = 1,
        workers: int = 3,
        min_alpha: float = 0.0001,
        negative: int = 5,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: Callable[[Any], int] = hash,
        epochs: int = 5,
        null_word: int = 0,
        min_n: int = 3,
        max_n: int = 6,
        sorted_vocab: int = 1,
        bucket: int = 2_000_000,
        trim_rule: TrimRule | None = None,
        batch_words: int = 10_000,
        callbacks: Iterable[CallbackAny2Vec] = (),
        max_final_vocab: int | None = None,
        shrink_windows: bool = True,
    ) -> None:
        own_names = ("self", "__class__", "word_ngrams", "min_n", "max_n", "bucket", "own_names")
        arguments = {name: value for name, value in locals().items() if name not in own_names}
        if word_ngrams != 1:
            raise UnsupportedError(f"word_ngrams must be 1, not {word_ngrams!r}")
        self.word_ngrams, bucket = word_ngrams, as_integer(bucket) if max_n >= min_n else 0
        self.wv = FastTextKeyedVectors(as_integer(vector_size), min_n, max_n, bucket)
        super().__init__(**arguments)

    @classmethod
    def load_fasttext_format(cls, model_file: PathLike, encoding: str = "utf8") -> FastText:
        """Return `load_facebook_model(model_file, encoding)`."""
        return load_facebook_model(model_file, encoding)

    def estimate_memory(
        self, vocab_size: int | None = None, report: dict[str, int] | None = None
    ) -> dict[str, int]:
        """Return the bytes of each part, counting only the buckets that the words use."""
        bucket_count = len(np.unique(self.wv._hasher.hash_words(self.wv.index_to_key)[1]))
        rows = {"syn0_vocab": vocab_size or len(self.wv), "syn0_ngrams": bucket_count}
        sizes = {name: 4 * row_count * self.vector_size for name, row_count in rows.items()}
        return super().estimate_memory(vocab_size, (report or {}) | sizes)

    def _get_own_settings(self) -> dict[str, Any]:
        max_n = self.wv.max_n if self.wv.bucket else 0
        return {"min_n": max(1, self.wv.min_n), "max_n": max_n, "bucket_count": self.wv.bucket}

    def _get_training_inputs(self, text: Text) -> tuple[Weights, dict[str, Any]]:
        wv = self.wv
        wv._set_inputs(inputs := as_trainable(wv.to_vectors().input_matrix), wv._bucket_ids)
        frozen_words = matrices.get_frozen_mask(wv, "vectors_vocab_lockf", len(wv))
        frozen_buckets = matrices.get_frozen_mask(wv, "vectors_ngrams_lockf", wv.bucket)
        stored = slice(None) if wv._bucket_ids is None else wv._bucket_ids
        frozen = np.append(frozen_words, frozen_buckets[stored])
        options = {"frozen": frozen, "subwords": list_subword_rows(wv.to_vectors())}
        return training.bind_weights(self, inputs), options


def load_facebook_model(path: PathLike, encoding: str = "utf-8") -> FastText:
    """Load a fastText `.bin` file, whose words are in `encoding`, as a model that can be trained.

    Raises:
        NotImplementedError: The model is supervised.
        FormatError: The file is quantized, truncated or corrupt.

    Example:
        >>> model = load_facebook_model("cc.en.300.bin")
    """
    if (contents := _read_contents(path, encoding)).kind != "model":
        raise UnsupportedError(f"{path} is a supervised model; use load_facebook_vectors")
    model = FastText()
    model._restore(contents, None)
    model.raw_vocab, model.corpus_total_words = {}, int(contents["counts"].sum())
    model.negative = contents.get("header_negative", model.negative)
    if model.hs:
        model.update_weights()
    return model


def load_facebook_vectors(path: PathLike, encoding: str = "utf-8") -> FastTextKeyedVectors:
    """Load the vectors of a fastText `.bin` file. Its n-gram rows stay on disk, read-only.

    Raises:
        FormatError: The file is quantized, truncated or corrupt.

    Example:
        >>> vector = load_facebook_vectors("cc.en.300.bin")["unseenword"]
    """
    table: Any = FastTextKeyedVectors._from_contents(_read_contents(path, encoding), "r")
    return table


def save_facebook_model(
    model: FastText,
    path: Target,
    encoding: str = "utf-8",
    lr_update_rate: int = 100,
    word_ngrams: int = 1,
) -> None:
    """Write `model` as a `.bin` file that fastText opens. The other arguments cannot be changed.

    Example:
        >>> save_facebook_model(model, "model.bin")
    """
    is_default = (lr_update_rate, word_ngrams) == (100, 1)
    if not is_default or check_encoding("encoding", encoding) != check_encoding(
        "encoding", model.wv._hasher.encoding
    ):
        raise UnsupportedError(
            f"only encoding={model.wv._hasher.encoding!r}, in which the n-grams were hashed, "
            "lr_update_rate=100 and word_ngrams=1 are supported"
        )
    registry.write_contents(
        path, "fasttext", model._to_contents(vars(model).keys() - {"wv", "syn1", "syn1neg"})
    )


def _read_contents(path: PathLike, encoding: str) -> Contents:
    config = LoadConfig(format="fasttext", encoding=encoding, errors="backslashreplace")
    return registry.read_vectors(path, config)
