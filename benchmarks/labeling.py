"""Which rows to label, by the accuracy of a classifier on them: python -m benchmarks.labeling"""

import csv
import gzip

import numpy as np
from sklearn.linear_model import LogisticRegression

import tamis
from benchmarks.baselines import kmeans_rows, nearest_distances
from benchmarks.data import data_path, digits

SEEDS = range(3)
MAX_ROWS = 10_000
TEST_FRACTION = 0.3


def load_banking77():
    """Return the embeddings and intents of the training queries."""
    from model2vec import StaticModel

    with open(data_path("banking77/train.csv"), newline="", encoding="utf-8") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    return StaticModel.from_pretrained("minishlab/potion-base-8M").encode(texts), np.array(labels)


def load_fashion_mnist(split="t10k"):
    """Return the pixels and classes of the 10,000 test images, or of the 60,000 in "train"."""
    images, labels = (
        np.frombuffer(gzip.decompress(data_path(name).read_bytes()), np.uint8)
        for name in (
            f"fashion-mnist/{split}-images-idx3-ubyte.gz",
            f"fashion-mnist/{split}-labels-idx1-ubyte.gz",
        )
    )
    return images[16:].reshape(-1, 784), labels[8:]


# Each loader, and the number of rows to label in one round.
DATA_SETS = {
    "banking77": (load_banking77, 300),
    "digits": (digits, 50),
    "Fashion-MNIST": (load_fashion_mnist, 100),
}
METHODS = {
    "representative": {},
    "`--diverse`": {"goal": "diverse"},
    "`--diverse --skip-junk`": {"goal": "diverse", "skip_junk": True},
}


def select_rows(X, k, given, seed):
    """Yield each method's name and the indices of its picks. `given` holds labeled rows or None."""
    yield "random", np.random.default_rng(seed).choice(len(X), k, replace=False)
    distances = nearest_distances(X, kmeans_rows(X, k))
    yield "KMeans, nearest rows", np.argsort(distances)[:k]
    for name, options in METHODS.items():
        summarizer = tamis.Summarizer(k, given=given, random_state=seed, **options)
        yield name, summarizer.fit(X).indices_
    if given is not None:
        yield "representative, no `--given`", tamis.Summarizer(k, random_state=seed).fit(X).indices_


def measure_accuracies(X, y, k, seed):
    """Yield the starting labels, the method and the held-out accuracy of each trial."""
    order = np.random.default_rng(seed).permutation(len(X))[:MAX_ROWS]
    X, y = X[order].astype(np.float32), y[order]
    X = (X - X.mean(axis=0)) / X.std()
    test, pool = np.split(np.arange(len(X)), [int(TEST_FRACTION * len(X))])
    picked = tamis.Summarizer(k, random_state=seed).fit(X[pool]).indices_
    starts = {"none": pool[:0], "random": pool[:k], "representative": pool[picked]}
    for start, labeled in starts.items():
        unlabeled = np.setdiff1d(pool, labeled)
        given = X[labeled] if len(labeled) else None
        for method, indices in select_rows(X[unlabeled], k, given, seed):
            train = np.concatenate([labeled, unlabeled[indices]])
            model = LogisticRegression(max_iter=300).fit(X[train], y[train])
            yield start, method, model.score(X[test], y[test])


def main():
    for name, (load, k) in DATA_SETS.items():
        X, y = load()
        accuracies = {}
        for seed in SEEDS:
            for start, method, accuracy in measure_accuracies(X, y, k, seed):
                accuracies.setdefault((start, method), []).append(100 * accuracy)
        print(f"\n| {name}, k = {k}: earlier labels | Method | Accuracy, % | Range |")
        print("|---|---|--:|--:|")
        for (start, method), values in accuracies.items():
            spread = f"{min(values):.1f} to {max(values):.1f}"
            print(f"| {start} | {method} | {np.mean(values):.1f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
