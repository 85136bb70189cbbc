"""Speed, memory and recall of the search for near duplicates, against SemHash.

    python -m benchmarks.dedupe [FILE] [--rows N] [--threshold T] [--queries N] [--no-peer]

FILE has one text on each line; the default is banking77. Times include embedding, but not imports
or loading the model. Each contestant runs in its own process.
"""

import argparse
import csv
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context

import numpy as np
import pyarrow as pa

from benchmarks.data import data_path
from benchmarks.timing import _status, heading, line
from tamis.duplicates import VectorStore, find_duplicates
from tamis.features.text.embedding import DEFAULT_MODEL, load_text_model

BATCH_ROWS = 4096
WARMUP_ROWS = 1000


def read_texts(path, row_count):
    with open(path or data_path("banking77/train.csv"), encoding="utf-8") as file:
        texts = map(str.strip, file) if path else (row["text"] for row in csv.DictReader(file))
        yield from islice(texts, row_count)


def measure_call(function):
    """Return the result, the CPU and wall seconds, and the process's peak megabytes."""
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    result = function()
    seconds = time.process_time() - cpu_start, time.perf_counter() - wall_start
    return result, *seconds, _status("VmHWM") / 1024


def estimate_recall(store, matches, threshold, query_count):
    """Check reported pairs, and search exactly for the missed matches of sampled kept rows."""
    rng = np.random.default_rng(0)
    for index in rng.permutation(len(matches.indices))[:query_count]:
        pair = store.take(np.array([matches.match_indices[index], matches.indices[index]]))
        assert pair[0].astype(float) @ pair[1] >= threshold - 2e-6
    kept = np.setdiff1d(np.arange(len(store)), matches.indices)
    queries = np.sort(rng.permutation(kept)[:query_count])
    rows, is_missed = store.take(queries), np.zeros(len(queries), bool)
    for indices in np.array_split(kept, 1 + len(kept) // 1024):
        first = np.searchsorted(queries, indices[0])
        is_similar = rows[first:] @ store.take(indices).T >= threshold
        is_missed[first:] |= (is_similar & (indices < queries[first:, None])).any(axis=1)
    expected_count = len(matches.indices) + is_missed.mean() * len(kept)
    return len(matches.indices) / expected_count if expected_count else 1.0


def run_tamis(options):
    model = load_text_model(None)
    width = model.embed(pa.array(["text"])).shape[1]

    def deduplicate(store, row_count):
        texts = read_texts(options.file, row_count)
        while batch := list(islice(texts, BATCH_ROWS)):
            store.append(model.embed(pa.array(batch)))
        return find_duplicates(store, options.threshold, 0)

    with VectorStore(width) as store:
        deduplicate(store, WARMUP_ROWS)
    with VectorStore(width) as store:
        matches, *costs = measure_call(lambda: deduplicate(store, options.rows))
        recall = estimate_recall(store, matches, options.threshold, options.queries)
        return len(matches.indices), *costs, f"{recall:.2%}"


def run_semhash(options):
    from model2vec import StaticModel
    from semhash import SemHash

    model = StaticModel.from_pretrained(DEFAULT_MODEL, force_download=False)

    def deduplicate(row_count):
        index = SemHash.from_records(list(read_texts(options.file, row_count)), model=model)
        return len(index.self_deduplicate(threshold=options.threshold).filtered)

    deduplicate(WARMUP_ROWS)
    return *measure_call(lambda: deduplicate(options.rows)), ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--threshold", type=float, default=0.9)
    parser.add_argument("--queries", type=int, default=10_000, help="rows to search for exactly")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    contestants = {"Tamis": run_tamis} | ({} if options.no_peer else {"SemHash": run_semhash})
    heading("", "Removed", "CPU seconds", "Seconds", "Peak MB", "Recall")
    for name, function in contestants.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            count, cpu_seconds, seconds, megabytes, recall = pool.submit(function, options).result()
        line(name, count, f"{cpu_seconds:.2f}", f"{seconds:.2f}", f"{megabytes:.0f}", recall)


if __name__ == "__main__":
    main()
