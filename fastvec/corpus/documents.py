"""Batches of raw or tokenized documents, read as a model's training text was."""

from itertools import chain
from typing import Any

import numpy as np

from fastvec.corpus.corpus import read_raw_corpus
from fastvec.corpus.raw import RawCorpus, require_indices
from fastvec.corpus.reading import check_documents, is_missing
from fastvec.corpus.sequences import is_integer_array
from fastvec.corpus.sources import ResolvedSource, resolve_source
from fastvec.corpus.tokenization import Tokenization, resolve_reading
from fastvec.kernels.window import BOUNDARY
from fastvec.runtime.resources import Resources


def resolve_documents(documents: Any) -> ResolvedSource:
    """Classify strings, token lists or a `Corpus`. Here a string is never a path."""
    if isinstance(documents, ResolvedSource) or hasattr(type(documents), "sentence_indices"):
        return resolve_source(documents)
    if is_integer_array(documents):
        return ResolvedSource("sequences", documents)
    check_documents(documents)
    remaining, head = iter(documents), []
    for document in remaining:
        head.append(document)
        if not is_missing(document):
            break
    if head and isinstance(head[-1], str):
        return ResolvedSource("documents", chain(head, remaining))
    sentences = (list[Any]() if is_missing(tokens) else tokens for tokens in chain(head, remaining))
    return ResolvedSource("sequences", sentences)


def read_documents(
    documents: Any, tokenization: Tokenization | None, resources: Resources
) -> RawCorpus:
    """Return a raw corpus with a sentence for each document, read under `tokenization`."""
    config, rules = resolve_reading({}, tokenization)
    return read_raw_corpus(resolve_documents(documents), config, resources, tokenization=rules)


def encode_documents(
    raw: RawCorpus, new_ids: np.ndarray, resources: Resources
) -> tuple[np.ndarray, np.ndarray]:
    """Consume `raw`, and return (indptr, ids): document i is ids[indptr[i] : indptr[i + 1]].

    `new_ids` is the output id of each of `raw.words`, or -1 to drop it.
    """
    ids, sentence_indices = raw.consume_ids(resources, new_ids)
    ends = np.flatnonzero(ids == BOUNDARY)
    lengths = np.zeros(raw.sentence_count + 1, np.int64)
    lengths[require_indices(sentence_indices) + 1] = np.diff(ends, prepend=-1) - 1
    return np.cumsum(lengths), ids[ids != BOUNDARY]
