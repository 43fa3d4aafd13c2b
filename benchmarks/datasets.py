"""Corpora of many shapes, each with a score for the vectors that are trained on it."""

import csv
import gzip
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.metrics import f1_score
lazy from sklearn.multiclass import OneVsRestClassifier
lazy from sklearn.preprocessing import MultiLabelBinarizer, normalize

import fastvec as fv


class Dataset(NamedTuple):
    """Sentences, and a function that scores vectors with string keys from 0 to 1."""

    sentences: Sequence[Sequence]
    compute_score: Callable[[fv.Vectors], float]


def write_sentences(path: Path, sentences: Iterable[Iterable]) -> str:
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8") as file:
        file.writelines(" ".join(map(str, sentence)) + "\n" for sentence in sentences)
    return str(path)


def read_sentences(path: Path, token_count: int) -> list[list[str]]:
    """Return the lines that hold the first `token_count` tokens of a file."""
    sentences = []
    with path.open(encoding="utf-8") as file:
        for line in file:
            sentences.append(line.split()[:token_count])
            if (token_count := token_count - len(sentences[-1])) <= 0:
                break
    return sentences


def compute_r_precision(vectors: fv.Vectors, get_label: Callable[[int], int]) -> float:
    """Return the share of a word's R nearest neighbours that have its label, which R others have.

    Words are integers. Those with a negative label are left out.
    """
    words = [word for word in vectors.words if get_label(int(word)) >= 0]
    labels, units = np.array([get_label(int(word)) for word in words]), vectors.unit_vectors(words)
    cosines, is_relevant = units @ units.T, labels[:, None] == labels
    np.fill_diagonal(cosines, -2)
    relevant_counts = is_relevant.sum(1) - 1
    ranked = np.take_along_axis(is_relevant, np.argsort(-cosines, 1), 1)
    hit_counts = (ranked & (np.arange(len(words)) < relevant_counts[:, None])).sum(1)
    return float((hit_counts / relevant_counts).mean())


def generate_walks(edges: Sequence, walks_per_node: int, length: int = 40) -> np.ndarray:
    """Return uniform random walks on an undirected graph, as rows in random order."""
    arcs = np.concatenate([edges, np.fliplr(edges)])
    graph, random = sparse.csr_array((np.ones(len(arcs)), arcs.T)), np.random.default_rng(0)
    degrees = np.diff(graph.indptr)
    steps = [random.permutation(np.tile(np.flatnonzero(degrees), walks_per_node))]
    while len(steps) < length:
        steps.append(graph.indices[graph.indptr[steps[-1]] + random.integers(degrees[steps[-1]])])
    return np.stack(steps, axis=1)


def generate_topic_rows(word_count: int, shape: tuple[int, int], noise: float, zipf: float = 0):
    """Return rows that each favour one of 10 topics. The topic of a word is `word % 10`."""
    random, weights = np.random.default_rng(0), np.arange(1.0, word_count // 10 + 1) ** -zipf
    topics = random.integers(10, size=(shape[0], 1))
    topics = np.where(random.random(shape) < noise, random.integers(10, size=shape), topics)
    return 10 * random.choice(len(weights), shape, p=weights / weights.sum()) + topics


def label_sentences(sentences: Sequence, get_label=lambda word: word % 10) -> Dataset:
    return Dataset(sentences, lambda vectors: compute_r_precision(vectors, get_label))


def make_tree(walks_per_node: int = 5) -> Dataset:
    """Walks on a binary tree of 511 nodes, labelled by their ancestor at depth 4."""
    walks = generate_walks([(node, node // 2) for node in range(2, 512)], walks_per_node)
    return label_sentences(walks, lambda node: node >> node.bit_length() - 5 if node > 15 else -1)


def make_grid() -> Dataset:
    """Walks on a 20 x 20 grid, labelled by 5 x 5 block."""
    edges = [
        (20 * row + column, 20 * row + column + 1) for row, column in product(range(20), range(19))
    ]
    edges += [(node, node + 20) for node in range(380)]
    return label_sentences(generate_walks(edges, 3), lambda node: node // 100 * 4 + node % 20 // 5)


def make_stars() -> Dataset:
    """Walks on 20 stars of 24 leaves, whose hubs form a clique, labelled by star."""
    edges = [(node, node % 20) for node in range(20, 500)]
    edges += [(hub, other) for hub in range(20) for other in range(hub)]
    return label_sentences(generate_walks(edges, 3), lambda node: node % 20)


def make_token_runs(word_count: int = 100) -> Dataset:
    """Event logs in which each code repeats 15 times on average."""
    random, rows = np.random.default_rng(1), generate_topic_rows(word_count, (500, 15), 0.3)
    return label_sentences([np.repeat(row, random.geometric(1 / 15, 15)) for row in rows])


def make_baskets() -> Dataset:
    """Baskets of 2 to 12 items, with Zipf frequencies within each of 10 categories."""
    rows = generate_topic_rows(1000, (10_000, 12), 0.3, zipf=1)
    lengths = np.random.default_rng(1).integers(2, 13, len(rows))
    return label_sentences([row[:length] for row, length in zip(rows, lengths, strict=True)])


def make_tiny_vocabulary() -> Dataset:
    """Sentences of 30 distinct words."""
    return label_sentences(generate_topic_rows(30, (2000, 20), 0.5))


def make_topics() -> Dataset:
    """A long text of 1,000 words that seldom repeat, with weak topics."""
    return label_sentences(generate_topic_rows(1000, (20_000, 20), 0.75))


def make_communities() -> Dataset:
    """Walks on 2,000 nodes in 10 communities, within which 30% of the edges are forced to stay."""
    random, sources = np.random.default_rng(0), np.repeat(np.arange(2000), 12)
    targets = random.integers(2000, size=len(sources))
    targets += (sources % 10 - targets % 10) * (random.random(len(sources)) < 0.3)
    return label_sentences(generate_walks(np.column_stack([sources, targets]), 5))


def load_text(path: Path, token_count: int, similarity_sets: Sequence[Path]) -> Dataset:
    """Text, scored by its mean Spearman correlation on similarity sets."""

    def compute_score(vectors: fv.Vectors) -> float:
        return np.mean([fv.evaluate_similarity(vectors, pairs).score for pairs in similarity_sets])

    return Dataset(read_sentences(path, token_count), compute_score)


def read_documents(text_path: Path, label_path: Path) -> tuple[list[list[str]], np.ndarray]:
    """Return shuffled documents, and a row of (split, class) for each."""
    labels = np.loadtxt(label_path, str)
    with text_path.open(encoding="utf-8") as file:
        documents = [line.split() for line in file]
    order = np.random.default_rng(0).permutation(len(documents))
    return [documents[index] for index in order], labels[order]


def classify_documents(features: np.ndarray, labels: np.ndarray) -> float:
    """Return the test accuracy of logistic regression on unit vectors."""
    features, is_train, classes = normalize(features), labels[:, 0] == "train", labels[:, 1]
    classifier = LogisticRegression(alpha=0.1, max_iter=500).fit(
        features[is_train], classes[is_train]
    )
    return classifier.score(features[~is_train], classes[~is_train])


def build_count_matrix(vectors: fv.Vectors, sentences: Sequence) -> sparse.csr_array:
    """Return how often each sentence contains each word of `vectors`."""
    rows = [[vectors.index[word] for word in words if word in vectors] for words in sentences]
    indptr, indices = np.cumsum([0, *map(len, rows)]), [index for row in rows for index in row]
    return sparse.csr_array((np.ones(len(indices)), indices, indptr), (len(rows), len(vectors)))


def load_documents(text_path: Path, label_path: Path) -> Dataset:
    """The first 80 tokens of 6,000 documents, classified by their centred mean word vectors."""
    documents, labels = read_documents(text_path, label_path)
    documents = [document[:80] for document in documents[:6000]]

    def compute_score(vectors: fv.Vectors) -> float:
        features = normalize(build_count_matrix(vectors, documents) @ vectors.matrix)
        return classify_documents(features - features.mean(0), labels[:6000])

    return Dataset(documents, compute_score)


def classify_nodes(vectors: fv.Vectors, label_path: Path) -> dict[str, float]:
    """Return micro and macro F1 on half of the nodes, predicting each node's number of classes."""
    rows = map(str.split, label_path.read_text().splitlines())
    labels = {node: classes for node, *classes in rows if node in vectors}  # min_count drops some
    classes, features = MultiLabelBinarizer().fit_transform(labels.values()), vectors[list(labels)]
    is_train = np.random.default_rng(0).random(len(features)) < 0.5
    classifier = OneVsRestClassifier(LogisticRegression(max_iter=300))
    classifier.fit(features[is_train], classes[is_train])
    ranks = (-classifier.decision_function(features[~is_train])).argsort(1).argsort(1)
    predicted = ranks < classes[~is_train].sum(1, keepdims=True)
    return {
        f"{average}_f1": f1_score(classes[~is_train], predicted, average=average)
        for average in ("micro", "macro")
    }


def load_graph(edge_path: Path, label_path: Path) -> Dataset:
    """Two walks from each node of a labelled graph, scored by micro F1."""
    walks = generate_walks(np.loadtxt(edge_path, int), 2)
    return Dataset(walks, lambda vectors: classify_nodes(vectors, label_path)["micro_f1"])


def load_purchases(path: Path) -> Dataset:
    """A CSV file of (order, item) rows, scored by hit rate at 10 on the last 2,000 orders.

    The query is the sum of the unit vectors of an order's items, apart from the last one.
    """
    orders = defaultdict(list)
    with path.open(encoding="utf-8", newline="") as file:
        for order, item, *_ in list(csv.reader(file))[1:]:
            orders[order].append(item.replace(" ", "_"))
    baskets = [basket for basket in orders.values() if len(basket) > 1]

    def compute_score(vectors: fv.Vectors) -> float:
        held_out, units = baskets[-2000:], normalize(vectors.matrix)
        queries = build_count_matrix(vectors, [basket[:-1] for basket in held_out])
        scores = queries @ units @ units.T
        scores[queries.nonzero()] = -np.inf
        targets = np.array([vectors.index.get(basket[-1], -1) for basket in held_out])
        return (np.argpartition(-scores, 10)[:, :10] == targets[:, None]).any(1).mean()

    return Dataset(baskets[:-2000], compute_score)
