import pickle
import re

import numpy as np
import pytest

import tamis
from tamis.anomaly.component import DetectorInput
from tamis.anomaly.joint import JointComponent
from tamis.anomaly.repair import find_repairs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def create_mixture(rng, shape):
    labels = rng.choice(4, shape[0], p=[0.6, 0.25, 0.1, 0.05])
    centers = np.random.default_rng(1).normal(0, 4, (4, shape[1]))
    return centers[labels] + rng.normal(size=shape) * np.array([[1], [0.3], [2], [0.5]])[labels]


def create_incomplete_mixture(rng, shape):
    return np.where(rng.random(shape) < 0.003, np.nan, create_mixture(rng, shape))


CLEAN_DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 2, shape),
    "zipf": lambda rng, shape: rng.zipf(2, shape),
    "poisson": lambda rng, shape: rng.poisson(0.05, shape),
    "student": lambda rng, shape: rng.standard_t(3, shape),
    "related": lambda rng, shape: rng.lognormal(0, 0.3, shape) * rng.lognormal(0, 1, (shape[0], 1)),
    "mixture": create_mixture,
    "incomplete": create_incomplete_mixture,
}


def create_input(matrix, is_vector=False):
    if is_vector:
        return DetectorInput.create(len(matrix), vectors=(matrix,))
    return DetectorInput.create(len(matrix), matrix.astype(float))


def fit_component(rows, metric="euclidean"):
    return JointComponent(rows, np.random.default_rng(0), metric)


def create_embeddings(rng, row_count, topic_count=20, width=64):
    topics = rng.normal(size=(topic_count, width))
    rows = topics[rng.integers(topic_count, size=row_count)] + rng.normal(
        0, 0.6, (row_count, width)
    )
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("name", CLEAN_DISTRIBUTIONS)
@pytest.mark.parametrize("shape", [(1000, 1), (10_000, 3), (2000, 20)])
def test_false_alarms_stay_within_twice_the_rate(name, shape):
    rng, create_rows = np.random.default_rng(0), CLEAN_DISTRIBUTIONS[name]
    component = fit_component(create_input(create_rows(rng, shape)))
    scores = component.score(create_input(create_rows(rng, (30_000, shape[1]))))
    for rate in 1e-3, 1e-5:
        assert np.sum(scores > -np.log10(rate)) <= 2 * rate * len(scores) + 1


def test_equal_rows_between_clusters_do_not_mask_each_other():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 0.1, (5000, 4)) + 3 * np.eye(4)[rng.integers(4, size=5000)]
    values[:100] = 1.5, 1.5, 0, 0
    is_flagged = fit_component(rows := create_input(values)).score(rows) > np.log10(5000)
    assert is_flagged[:100].all()
    assert is_flagged[100:].sum() <= 2


def test_broken_relation_is_found_among_many_columns_and_extreme_values():
    values = np.random.default_rng(0).normal(size=(4000, 40))
    values[:, 2] = values[:, 0] + values[:, 1]
    values[:10, 2] = values[:10, 2] - 2 * np.sign(values[:10, 2])
    values[10:20, 0] = 1e9
    assert (fit_component(rows := create_input(values)).score(rows)[:10] > 3).all()


@pytest.mark.parametrize("is_vector", [True, False])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_off_topic_embeddings_are_flagged(is_vector, metric):
    rng = np.random.default_rng(0)
    vectors = np.vstack([create_embeddings(rng, 40, 10), create_embeddings(rng, 4000)])
    if metric == "cosine":
        vectors *= rng.lognormal(0, 2, (len(vectors), 1))
    rows = create_input(vectors, is_vector)
    component = pickle.loads(pickle.dumps(fit_component(rows, metric)))
    is_flagged = component.score(rows) > np.log10(len(vectors))
    assert is_flagged[:40].mean() > 0.9
    assert is_flagged[40:].sum() <= 3


def test_large_diffuse_group_of_embeddings_is_not_flagged():
    rng = np.random.default_rng(0)
    vectors = np.vstack([create_embeddings(rng, 240, 240), create_embeddings(rng, 4000)])
    rows = create_input(vectors, is_vector=True)
    assert np.sum(fit_component(rows).score(rows) > 3) <= 8


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("present_count", [0, 1, 3, 50])
def test_missing_zero_and_huge_vectors_have_finite_scores(metric, present_count):
    vectors = create_embeddings(np.random.default_rng(0), 60)
    vectors[present_count:] = np.nan
    component = fit_component(create_input(vectors, is_vector=True), metric)
    queries = np.array([[np.nan], [0], [1e300]]).repeat(64, axis=1)
    scores = component.score(create_input(queries, is_vector=True))
    assert scores[0] == 0
    assert np.isfinite(scores).all()


def test_very_wide_rows_are_scored():
    values = np.random.default_rng(0).normal(size=(100, 20_000))
    values[0] *= 2
    assert fit_component(rows := create_input(values)).score(rows).argmax() == 0


def test_expected_values_are_medians_of_the_nearest_rows():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 3))
    values[:, 2] = values[:, 0] + rng.normal(0, 0.05, 3000)
    values[:20, 2] -= 2 * np.sign(values[:20, 2])
    model = fit_component(create_input(values)).models[0]
    scaled, repairs = model.scaler.transform(values), find_repairs(model, values[:20])
    assert len(repairs) == 20
    for row, ((column,), (context,), (expected,)) in repairs.items():
        assert {column, context} == {0, 2}
        nearest = np.argsort(np.abs(scaled[:, context] - scaled[row, context]))[1:11]
        assert expected == np.quantile(values[nearest, column], 0.5, method="lower")


def test_reason_names_the_column_that_puts_a_row_between_clusters():
    rng = np.random.default_rng(0)
    centers = rng.uniform(-10, 10, (12, 5))
    values = centers[rng.integers(12, size=4000)] + rng.normal(0, 0.1, (4000, 5))
    center = centers[centers[:, 3].argmin()]
    values[7] = center
    values[7, 3] = np.median(centers[:, 3])
    reason = tamis.outliers(values).to_pandas().set_index("tamis_row").tamis_reason[7]
    expected = re.fullmatch(r"column_3 \S+ \(.* about (\S+)\)", reason).group(1)
    assert float(expected) == pytest.approx(center[3], abs=0.3)
