import math
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import tamis
from tamis.features.columns.base import ClusterMembers
from tamis.features.text.masking import mask_log_fields
from tamis.features.text.words import find_distinctive_words

TEMPLATES = [
    "{month} {n} 10:{n}:{n} web{n} sshd[{id}]: Failed password for root from {ip} port {id}",
    "{month} {n} 10:{n}:{n} web{n} sshd[{id}]: Connection closed by {ip} [preauth]",
    "[Tue {month} {n} 10:{n}:{n} 2024] [error] File does not exist: /srv/{name}/index.html",
    "2024-01-{n} 10:{n}:{n},{id} INFO job {hex} finished in {n}.{n}s for {name}@example.com",
    '{ip} - - [{n}/{month}/2024:10:{n}:{n} +0000] "GET /orders/{id}?u={name} HTTP/1.1" 200 {id}',
    '{ip} - - [{n}/{month}/2024:10:{n}:{n} +0000] "GET /orders/{id}?u={name} HTTP/1.1" 500 {id}',
    '{ip} - - [{n}/{month}/2024:10:{n}:{n} +0000] "GET /users/{id} HTTP/1.1" 200 {id}',
    "10:{n}:{n} ERROR java.lang.NullPointerException in thread-{id}",
    "10:{n}:{n} ERROR java.io.IOException in thread-{id}",
]


def create_line(template, rng):
    return template.format(
        month=rng.choice(["Jan", "May", "Dec"]),
        n=rng.randrange(10, 28),
        id=rng.randrange(100, 10**6),
        ip=".".join(str(rng.randrange(256)) for _ in range(4)),
        hex=f"7{rng.getrandbits(60):x}",
        name=rng.choice(["ann", "bo", "carlos"]),
    )


def find_words(clusters, weights=None):
    texts = [text for cluster in clusters for text in cluster]
    labels = np.repeat(np.arange(len(clusters)), list(map(len, clusters)))
    weights = np.ones(len(texts)) if weights is None else weights
    table = pa.table({"t": pa.array(texts, pa.string())})
    return find_distinctive_words("t", ClusterMembers.create(table, weights, labels, len(clusters)))


def test_masked_lines_are_equal_if_and_only_if_their_templates_are():
    rng, masked = random.Random(0), []
    for template in TEMPLATES:
        lines = pa.chunked_array([[create_line(template, rng) for _ in range(30)]])
        (text,) = set(mask_log_fields(lines).to_pylist())
        masked.append(text)
    assert len(set(masked)) == len(TEMPLATES)


def test_other_texts_are_not_masked():
    texts = ["I paid $5.50 on May 3 at 10:30 and/or later", None, "", "10.0.0.1", "see example.com"]
    log_line = create_line(TEMPLATES[0], random.Random(0))
    assert mask_log_fields(pa.chunked_array([[*texts, log_line]])).to_pylist()[:-1] == texts


@pytest.mark.parametrize("seed", range(5))
def test_words_are_ranked_by_the_weighted_log_odds(seed):
    rng = np.random.default_rng(seed)
    vocabulary = [a + b for a in "abcdef" for b in "abcde"]
    clusters = [
        [" ".join(rng.choice(vocabulary, 6, p=p)) for _ in range(80)]
        for p in rng.dirichlet(np.full(30, 0.5), 3)
    ]
    weights = rng.uniform(1, 9, (3, 80))
    counts = [Counter() for _ in clusters]
    for counter, texts, text_weights in zip(counts, clusters, weights, strict=True):
        for text, weight in zip(texts, text_weights, strict=True):
            counter.update(dict.fromkeys(text.split(), weight))
    prior, expected = sum(counts, Counter()), []
    for counter, size in zip(counts, weights.sum(axis=1), strict=True):
        inside, outside, scores = counter + prior, prior + prior - counter, {}
        for word in (word for word in counter if counter[word] >= size / 10):
            a, b = inside[word], outside[word]
            delta = math.log(a / (inside.total() - a)) - math.log(b / (outside.total() - b))
            scores[word] = delta / math.sqrt(1 / a + 1 / b)
        expected.append([w for w in sorted(scores, key=scores.get)[::-1] if scores[w] >= 1.96][:5])
    assert all(expected)
    assert find_words(clusters, weights.ravel()) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Where is the CARD 42 a1b2?", "where is the fee", [["card"], ["fee"]]),
        ("It wasn\u2019t here", "it was here", [["wasn't"], ["was"]]),
        ("Где моя КАРТА", "где моя плата", [["карта"], ["плата"]]),  # noqa: RUF001
        ("मेरा कार्ड", "मेरा शुल्क", [["कार्ड"], ["शुल्क"]]),
        ("我的卡片", "我的费用", [["的卡", "卡片"], ["的费", "费用"]]),
        ("Jan 3 10:00:00 up /a/bc", "Feb 4 11:00:00 down", [["up"], ["down"]]),
        (None, "123", [[], []]),
        ("the same words", "the same words", [[], []]),
    ],
)
def test_words_of_any_script_are_found_without_numbers(first, second, expected):
    assert find_words([[first] * 30, [second] * 30]) == expected


def test_a_member_counts_as_the_rows_that_it_stands_for():
    clusters = [["disk is full"], ["disk is mounted"]]
    assert find_words(clusters, np.array([900.0, 40.0])) == [["full"], ["mounted"]]
    assert find_words(clusters) == [[], []]


def test_one_cluster_has_no_distinctive_words():
    assert find_words([["lost card", "high fee"] * 20]) == [[]]


def test_a_log_has_one_pick_and_one_cluster_for_each_template(tmp_path):
    rng, path = random.Random(0), tmp_path / "app.log"
    kinds = rng.choices(range(len(TEMPLATES)), [1 / (1 + i) for i in range(len(TEMPLATES))], k=900)
    lines = [create_line(TEMPLATES[kind], rng) for kind in kinds]
    path.write_text("\n".join(lines))
    with pytest.warns(tamis.TamisWarning, match="only 9 distinct"):
        summary = tamis.summarize(path)
    assert sorted(kinds[index] for index in summary.indices) == list(range(len(TEMPLATES)))
    assert summary.rows["text"].to_pylist() == [lines[index] for index in summary.indices]
    clusters = tamis.cluster(path, k=len(TEMPLATES)).rows
    assert {"failed", "password"} <= set(clusters["tamis_reason"][0].as_py().split(", "))
    assert not any(clusters["tamis_rule"].to_pylist())
