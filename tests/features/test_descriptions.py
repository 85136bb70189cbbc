"""Centers, contrasts, and the explanations of outliers and groups."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from tamis.anomaly.detector import compute_threshold
from tamis.features.columns.base import ClusterMembers
from tamis.features.columns.labels import LabelEncoder
from tamis.features.columns.numeric import NumericEncoder
from tamis.features.contrasts import describe_contrasts
from tamis.features.encoder import fit_encoder
from tamis.features.keys import compute_group_keys
from tamis.features.outliers.scorer import TableOutlierScorer
from tamis.io.arrays import create_array_table, expand_arrays
from tamis.io.batch import RecordBatch


def test_the_label_of_a_center_is_the_weighted_mode(compute_statistics):
    table = pa.table({"color": ["red", "red", "blue", "red", None, "blue"]})
    encoder = fit_encoder(compute_statistics(table))
    weights, labels = np.array([1.0, 1, 3, 1, 2, 9]), np.array([0, 0, 0, 1, 2, -1])
    centers = encoder.decode_centers(np.zeros((4, 2)), table, weights, labels)
    assert centers["color"].to_pylist() == ["blue", "red", None, None]
    assert len(encoder.decode_centers(np.zeros((0, 2)), table, weights, np.full(6, -1))) == 0


def test_contrast_strengths_equal_the_naive_ones():
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(0, 3, 200), rng.random(200)
    values = rng.integers(0, 4, 200) + labels
    table = pa.table({"number": pa.array(values, mask=values == 2), "label": values.astype(str)})
    members = ClusterMembers.create(table, weights, labels, 4)
    (by_rank,) = NumericEncoder.compute_contrasts(["number"], members)
    (by_share,) = LabelEncoder.compute_contrasts(["label"], members)
    signs, indicators = np.sign(values[:, None] - values), values[:, None] == np.arange(6)
    for cluster in range(3):
        sides = [weights * (labels == cluster), weights * (labels != cluster)]
        inside, outside = (side / side.sum() for side in sides)
        expected = ((inside - outside) @ indicators).max()
        assert by_share.strengths[0, cluster] == pytest.approx(expected)
        inside, outside = (side * (values != 2) / side[values != 2].sum() for side in sides)
        assert by_rank.strengths[0, cluster] == pytest.approx(abs(inside @ signs @ outside))
    assert by_rank.strengths[0, 3] == by_share.strengths[0, 3] == 0


def test_contrasts_name_the_strongest_columns_in_table_order():
    table = pa.table({"color": list("rrbb"), "mass": [5, 5, 1, 1], "noise": [1, 2, 1, 2]})
    assert describe_contrasts(table, np.ones(4), np.array([0, 0, 1, 1]), 2) == [
        "color r 100% (others 0%); mass 5 (others 1)",
        "color b 100% (others 0%); mass 1 (others 5)",
    ]
    assert describe_contrasts(table, np.ones(4), np.zeros(4, int), 1) == [""]
    assert describe_contrasts(table, np.ones(4), np.full(4, -1), 0) == []


def test_an_array_is_described_by_its_components(compute_statistics):
    X = np.random.default_rng(0).normal(size=(500, 3))
    X[0, 1] = 50
    table, labels = create_array_table(pa.array(X.ravel()), 3), (X[:, 2] > 0).astype(int)
    statistics, weights = compute_statistics(table), np.ones(500)
    reason = TableOutlierScorer(statistics, 0).explain(table[:1], compute_threshold(None))[0]
    assert reason.text.startswith("column_1 50 (usually ")
    contrasts = describe_contrasts(table, weights, labels, 2)
    assert contrasts == describe_contrasts(expand_arrays(table), weights, labels, 2)
    centers = fit_encoder(statistics).decode_centers(X[:2], table, weights, labels)
    assert expand_arrays(centers)["column_1"].to_pylist() == X[:2, 1].tolist()


def test_outliers_are_explained_in_source_units(compute_statistics, mixed_table):
    scorer = pickle.loads(pickle.dumps(TableOutlierScorer(compute_statistics(mixed_table), 0)))
    rows = mixed_table[:2].set_column(1, "mass", [[500.0, 50.0]])
    rows = rows.set_column(3, "color", [["red", "pink"]])
    threshold = compute_threshold(0.05)
    assert (scorer.score(rows) > threshold).all()
    number, label = scorer.explain(rows, threshold)
    assert number.text.startswith("mass 500 (usually ")
    assert label.text == 'color "pink" (new)'
    assert number.is_similar(number)
    assert not number.is_similar(label)


@pytest.mark.parametrize("prefix", ["", "x" * 600])
def test_a_requested_column_without_repeats_is_usable(compute_statistics, prefix):
    table = pa.table({"code": [f"{prefix}{index}" for index in range(10_000)]})
    scorer = TableOutlierScorer(compute_statistics(table, columns=("code",)), 0)
    assert np.isfinite(scorer.score(table[:5])).all()
    assert scorer.encoder.encode(table[:5])[0].shape[1] == len(scorer.encoder.feature_names) > 0


def test_group_keys_combine_columns_and_truncate_timestamps():
    table = pa.table({"a": ["x", None, "x"], "t": pa.array([0, 0, 3600], pa.timestamp("s"))})
    keys, indices = compute_group_keys(RecordBatch.from_table(table), "A,t", "per")
    assert keys == [("x", "1970-01-01"), (None, "1970-01-01")]
    assert indices.tolist() == [0, 1, 0]
