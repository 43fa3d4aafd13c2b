"""The table of settings, which drives validation, command-line flags and their help."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from fastvec import validation
from fastvec.validation import MAX_DIM, MAX_THREADS, MAX_WINDOW

MAX_NEGATIVE = 10_000


class Setting(NamedTuple):
    """A constraint. `kind` parses a flag's text, and `validate(name, value)` returns the value."""

    kind: type
    help: str
    validate: Callable[[str, Any], Any]
    choices: tuple[str, ...] | None = None


def define_int(help: str, low: int = 1, high: int = 2**63 - 1) -> Setting:
    return Setting(int, help, partial(validation.check_int, low=low, high=high))


def define_float(help: str, low: float = -math.inf, high: float = math.inf) -> Setting:
    return Setting(float, help, partial(validation.check_float, low=low, high=high))


def define_positive(help: str) -> Setting:
    return Setting(float, help, validation.check_positive)


def define_bool(help: str) -> Setting:
    return Setting(bool, help, validation.check_bool)


def define_str(help: str) -> Setting:
    return Setting(str, help, validation.check_str)


def define_choice(help: str, *choices: str) -> Setting:
    return Setting(str, help, partial(validation.check_choice, choices=choices), choices)


def _check_threads(name: str, value: Any) -> int | None:
    return None if value == -1 else validation.check_int(name, value, high=MAX_THREADS)


SETTINGS = {
    # Resources
    "threads": Setting(int, "maximum thread count (default: one for each core)", _check_threads),
    "memory": Setting(
        str, "memory budget, such as 4GB (default: half of all)", validation.check_size
    ),
    "scratch": Setting(
        str, "directory for scratch files (default: temporary)", validation.check_directory
    ),
    "progress": define_bool("show progress bars on standard error"),
    # Reading
    "min_count": define_int("drop words that occur less often", low=0),
    "max_words": define_int("keep only this many of the most frequent words"),
    "prose": define_bool("lowercase the text and drop punctuation"),
    "encoding": Setting(str, "text encoding", validation.check_encoding),
    "errors": Setting(
        str, "handler of undecodable bytes, such as replace", validation.check_error_handler
    ),
    "source_format": define_choice(
        "format of corpus files, if not by their suffix", "text", "csv", "tsv", "jsonl", "parquet"
    ),
    "column": define_str("table column that holds text, token lists or item ids"),
    "group_by": define_str("table column whose equal values form one sentence"),
    "limit": define_int("read only this many rows", low=0),
    "member": define_str("member to read in a zip archive"),
    # Counting
    "window": define_int("maximum distance between a word and its contexts", high=MAX_WINDOW),
    "left": define_int("window size on the left side", 0, MAX_WINDOW),
    "right": define_int("window size on the right side", 0, MAX_WINDOW),
    "weighting": define_choice("weight of a pair by distance", "uniform", "dynamic", "harmonic"),
    "sample": define_float("subsample words above this frequency; 0 keeps all", low=0),
    "seed": define_int("seed of all random draws", 0, 2**128),
    # Training
    "algorithm": define_choice("model architecture", "skipgram", "cbow"),
    "dim": define_int("vector dimension", high=MAX_DIM),
    "epochs": define_int("number of passes over the data"),
    "learning_rate": define_positive("initial learning rate"),
    "final_learning_rate": define_float("learning rate at the end", low=0),
    "negative": define_int("negative samples for each example", 0, MAX_NEGATIVE),
    "ns_exponent": define_float("exponent of counts in the noise distribution", low=-10, high=10),
    "dynamic_window": define_bool("draw each window's radius from 1..window"),
    "share_negatives": define_bool("share negative samples among distant positions"),
    "hierarchical": define_bool("add hierarchical softmax"),
    "cbow_mean": define_bool("average the context vectors instead of summing them"),
    "deterministic": define_bool("give the same bits on any thread count"),
    "min_n": define_int("minimum length of a character n-gram", high=2**31 - 1),
    "max_n": define_int("maximum length of a character n-gram; 0 is none", 0, 2**31 - 1),
    "bucket_count": define_int("number of hash buckets for n-grams", 0, 2**31 - 1),
    "train_words": define_bool("train word vectors by skip-gram beside DBOW"),
    "shift": define_positive("subtract the logarithm of this from PMI"),
    "smoothing": define_float("exponent of context counts in PMI", low=0, high=1),
    "singular_exponent": define_float("exponent of singular values in W", low=0, high=1),
    "x_max": define_positive("count at which a pair has full weight"),
    "alpha": define_float("exponent of the weight of a rarer pair", low=0, high=10),
    # Phrases
    "threshold": define_float("minimum score of a phrase, exclusive"),
    "scoring": define_choice("scoring function", "default", "npmi"),
    "delimiter": define_str("separator between the words of a phrase"),
    "connector_words": Setting(tuple, "words allowed inside a phrase", validation.check_strings),
}

# The names that gensim, fastText and word2vec.c use, for suggestions.
SYNONYMS = {
    "vector_size": "dim",
    "size": "dim",
    "workers": "threads",
    "thread": "threads",
    "n_jobs": "threads",
    "alpha": "learning_rate",
    "lr": "learning_rate",
    "min_alpha": "final_learning_rate",
    "iter": "epochs",
    "ws": "window",
    "neg": "negative",
    "sg": "algorithm",
    "dm": "algorithm",
    "model": "algorithm",
    "hs": "hierarchical",
    "shrink_windows": "dynamic_window",
    "max_final_vocab": "max_words",
    "max_vocab_size": "max_words",
    "bucket": "bucket_count",
    "dbow_words": "train_words",
    "dm_mean": "cbow_mean",
    "callbacks": "callback",
    "random_state": "seed",
    "unicode_errors": "errors",
}
