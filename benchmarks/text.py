"""Text columns on banking77: rows to label, new topics, off-topic rows and speed.

python -m benchmarks.text [labels] [topics] [outliers] [speed]
"""

import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
from model2vec import StaticModel
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import tamis
from benchmarks.data import data_path
from tamis.features.text.embedding import DEFAULT_MODEL

OFF_TOPIC = [
    "The referee showed a red card in the second half of the match",
    "Simmer the onions in butter until golden",
    "Jupiter has dozens of icy moons",
    "My cat keeps scratching the sofa",
    "Beethoven wrote nine symphonies",
    "The hiking trail climbs through a pine forest",
    "Photosynthesis turns sunlight into sugar",
    "The senate will vote on the bill next week",
    "Take two tablets daily after meals",
    "Heavy rain is expected along the coast tonight",
]


def read_split(name):
    return pd.read_csv(data_path(f"banking77/{name}.csv"))


def measure_label_accuracy(k=300, random_count=10):
    """Return the test accuracy after labeling the picks, and its mean for random rows."""
    train, test = read_split("train"), read_split("test")
    model = StaticModel.from_pretrained(DEFAULT_MODEL)
    X, X_test = model.encode(train.text.tolist()), model.encode(test.text.tolist())

    @threadpool_limits.wrap(1)  # BLAS threads only slow so small a fit.
    def compute_accuracy(indices):
        classifier = LogisticRegression(C=100, max_iter=300)
        return classifier.fit(X[indices], train.category[indices]).score(X_test, test.category)

    picks = tamis.summarize(data_path("banking77/train.csv"), k, text="text", ignore="category")
    rng = np.random.default_rng(0)
    random = [compute_accuracy(rng.choice(len(X), k, replace=False)) for _ in range(random_count)]
    return compute_accuracy(picks.indices), float(np.mean(random))


def print_label_accuracy():
    print("picks {:.1%}, random rows {:.1%}".format(*measure_label_accuracy()))


def print_topic_detection():
    """Remove one topic from the reference half. Every fifth topic was used for design."""
    train, outcomes = read_split("train"), []
    for seed, topic in enumerate(sorted(set(train.category))[2::4]):
        if sorted(set(train.category)).index(topic) % 5 == 0:
            continue
        rows = train.sample(frac=1, random_state=seed)
        reference, current = rows[:5000], rows[5000:]
        result = tamis.compare(reference[reference.category != topic], current, ignore="category")
        is_shown = topic in result.new_rows["category"].to_pylist()
        is_false_alarm = tamis.compare(reference, current, ignore="category").has_drift
        outcomes.append((result.has_drift, is_shown, is_false_alarm))
    template = "of {}: {} found, {} with a row of the topic; {} false alarms"
    print(template.format(len(outcomes), *np.sum(outcomes, axis=0)))


def print_outlier_ranks():
    texts = read_split("train").text.tolist()
    indices = tamis.outliers(texts + OFF_TOPIC, top=100, each=True).indices
    print(f"ranks of {len(OFF_TOPIC)} planted rows:", 1 + np.flatnonzero(indices >= len(texts)))


def print_speed(row_count=200_000):
    """Compare CPU times in a warm process, on distinct pairs of sentences."""
    pairs = np.random.default_rng(0).choice(read_split("train").text.to_numpy(), (row_count, 2))
    texts, model = [" ".join(pair) for pair in pairs], StaticModel.from_pretrained(DEFAULT_MODEL)
    table, seconds = pa.table({"text": texts}), {}
    jobs = {"encode": lambda: model.encode(texts), "summarize": lambda: tamis.summarize(table, 20)}
    for name, job in [*jobs.items()] * 3:
        start = time.process_time()
        job()
        seconds[name] = min(seconds.get(name, np.inf), time.process_time() - start)
    print(seconds, f"ratio {seconds['summarize'] / seconds['encode']:.2f}")


if __name__ == "__main__":
    parts = {
        "labels": print_label_accuracy,
        "topics": print_topic_detection,
        "outliers": print_outlier_ranks,
        "speed": print_speed,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
