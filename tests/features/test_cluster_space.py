"""The matrix in which natural groups are looked for."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from tamis.features.cluster_space import fit_cluster_space
from tamis.features.encoder import fit_encoder

ROW_COUNT = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def fit_space(compute_statistics):
    def fit(data, **config):
        table = pa.table(data)
        return fit_cluster_space(fit_encoder(compute_statistics(table, **config)), table, 0), table

    return fit


@pytest.fixture
def groups(rng):
    return rng.integers(0, 3, ROW_COUNT)


@pytest.fixture
def measurements(rng, groups):
    return {
        "age": rng.normal(np.array([24, 45, 68])[groups], 3).round(),
        "spend": rng.normal(np.array([200, 900, 450])[groups], 40),
    }


def get_reported_names(space, code):
    details = next(each.details for each in space.diagnostics if each.code == code)
    return details.get("groups") or [details["names"]]


def create_noisy_labels(rng, groups, error_rate=0.15):
    codes = np.where(rng.random(len(groups)) < error_rate, rng.integers(0, 3, len(groups)), groups)
    return rng.permutation(["a", "b", "c"])[codes]


def compute_neighbor_accuracy(rows, groups):
    distances = np.square(rows[:200, None] - rows[200:]).sum(axis=2)
    return np.mean(groups[200:][distances.argmin(axis=1)] == groups[:200])


def test_plain_numbers_and_vectors_pass_through(fit_space, rng, measurements):
    vectors = pa.FixedSizeListArray.from_arrays(rng.integers(0, 2, 300).astype(float), 3)
    for columns in measurements, {"vector": vectors}:
        space, table = fit_space(columns)
        np.testing.assert_array_equal(space.encode(table)[0], space.encoder.encode(table)[0])
        assert space.get_segment_space() is space
        assert not space.diagnostics


def test_independent_discrete_columns_are_dropped(fit_space, rng, measurements):
    independent = {
        "flag": rng.integers(0, 2, ROW_COUNT),
        "rating": rng.integers(1, 6, ROW_COUNT),
        "region": rng.choice([*"ABCDEFGHIJ"], ROW_COUNT),
    }
    space, table = fit_space(measurements | independent)
    assert space.encode(table)[0].shape == (ROW_COUNT, 2)
    assert get_reported_names(space, "unrelated_columns") == [[*independent]]


def test_significant_but_weak_association_is_not_enough(fit_space, rng):
    x = rng.normal(size=4000)
    space, _ = fit_space({"x": x, "flag": 0.25 * x + rng.normal(size=4000) > 0})
    assert get_reported_names(space, "unrelated_columns") == [["flag"]]


def test_label_weight_follows_explained_share(fit_space, rng, groups, measurements):
    labels = {f"label_{rate}": create_noisy_labels(rng, groups, rate) for rate in (0.1, 0.5)}
    space, table = fit_space(measurements | labels)
    np.testing.assert_allclose(space.encode(table)[0].var(axis=0)[2:], [0.81, 0.25], atol=0.08)


def test_related_flag_has_no_density_gap(fit_space, rng):
    x = rng.normal(size=ROW_COUNT)
    space, table = fit_space({"x": x, "flag": x + rng.normal(size=ROW_COUNT) > 0})
    counts = np.histogram(space.encode(table)[0][:, 1], 10)[0]
    assert counts.min() > 0.6 * counts.max()
    assert len(np.unique(space.get_segment_space().encode(table)[0][:, 1])) == 2


def test_requested_columns_are_kept(fit_space, rng, measurements):
    columns = measurements | {"region": rng.choice([*"ABC"], ROW_COUNT)}
    space, table = fit_space(columns, columns=("age", "region"))
    np.testing.assert_allclose(space.encode(table)[0].var(axis=0), [1, 1], atol=0.1)


def test_table_of_labels_keeps_its_groups(fit_space, rng, groups):
    space, table = fit_space({f"q{index}": create_noisy_labels(rng, groups) for index in range(6)})
    assert compute_neighbor_accuracy(space.encode_sample(table)[0], groups) > 0.95


def test_independent_labels_alone_are_kept_and_dithered(fit_space, rng):
    space, table = fit_space({name: rng.choice([*"xyz"], ROW_COUNT) for name in "ab"})
    assert len(np.unique(space.encode(table)[0], axis=0)) == 9
    assert np.histogram2d(*space.encode_sample(table)[0].T, 6)[0].min() > ROW_COUNT / 36 / 2


@pytest.mark.parametrize("dtype", [int, bool])
@pytest.mark.parametrize("levels", ["abc", "bc"])
def test_dummies_act_as_their_label(fit_space, rng, groups, measurements, dtype, levels):
    labels = create_noisy_labels(rng, groups)
    dummies = {f"plan_{level}": (labels == level).astype(dtype) for level in levels}
    space, table = fit_space(measurements | dummies)
    expected_space, expected_table = fit_space(measurements | {"plan": labels})
    rows = space.get_segment_space().encode(table)[0]
    expected = expected_space.get_segment_space().encode(expected_table)[0]
    np.testing.assert_allclose(np.abs(rows), np.abs(expected), atol=1e-4)
    assert get_reported_names(space, "dummy_columns") == [[*dummies]]


def test_restated_columns_are_dropped(fit_space, rng):
    age, sex = rng.normal(40, 10, ROW_COUNT), rng.choice(["f", "m"], ROW_COUNT)
    height = rng.normal(165 + 12 * (sex == "m"), 7)
    columns = {"age": age, "height": height, "sex": sex, "male": sex == "m", "senior": age > 50}
    space, table = fit_space(columns)
    assert get_reported_names(space, "derived_columns") == [["male", "senior"]]
    assert space.encode(table)[0].shape[1] == 3


def test_shared_missingness_is_one_feature(fit_space, rng):
    is_missing = rng.random(ROW_COUNT) < 0.4
    loan = {name: pa.array(rng.normal(size=ROW_COUNT), mask=is_missing) for name in "abc"}
    space, table = fit_space({"age": rng.normal(size=ROW_COUNT)} | loan)
    rows = space.encode(table)[0]
    assert get_reported_names(space, "missing_together") == [[*loan]]
    assert rows.shape[1] == 5
    np.testing.assert_array_equal(rows[:, -1] > 0, is_missing)
    assert rows[is_missing, 1:4].std(axis=0).min() > 0.5


def test_copies_count_once(fit_space, rng):
    height = rng.normal(170, 10, ROW_COUNT)
    copies = {"cm": height.round(), "inches": (height / 2.54).round(), "deficit": 200 - height}
    space, table = fit_space(copies | {"age": rng.normal(size=ROW_COUNT)})
    assert get_reported_names(space, "copied_columns") == [[*copies]]
    assert space.encode(table)[0].var(axis=0)[:3].sum() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("group_count", [2, 3, 5])
def test_columns_that_separate_the_same_groups_are_not_copies(fit_space, rng, group_count):
    centers = 20 * rng.integers(0, group_count, ROW_COUNT)
    assert not fit_space({name: rng.normal(centers) for name in "xyz"})[0].diagnostics


@pytest.mark.parametrize("placeholder", [-999, np.nan])
def test_missing_values_join_their_group(fit_space, rng, placeholder):
    signs = rng.choice([-1, 1], ROW_COUNT)
    x, y = rng.normal(50 + 5 * signs), rng.normal(4 * signs)
    x[rng.random(ROW_COUNT) < 0.05] = placeholder
    space, table = fit_space({"x": x, "y": y})
    encoded = space.encode(table)[0][:, 0]
    assert np.abs(encoded - signs).max() < 0.9


def test_imputed_values_form_no_spike_among_discrete_columns(fit_space, rng, groups):
    labels = {name: create_noisy_labels(rng, groups) for name in "ab"}
    is_missing = rng.random(ROW_COUNT) < 0.3
    space, table = fit_space({"x": pa.array(rng.normal(size=ROW_COUNT), mask=is_missing)} | labels)
    imputed = space.encode_sample(table)[0][is_missing, 0]
    assert np.unique(imputed, return_counts=True)[1].max() < 0.03 * len(imputed)


def test_vector_column_explains_a_label(fit_space, rng, groups):
    vectors = rng.normal(rng.normal(size=(3, 20))[groups])
    columns = {
        "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 20),
        "topic": create_noisy_labels(rng, groups),
        "channel": rng.choice([*"xy"], ROW_COUNT),
    }
    space, table = fit_space(columns)
    assert get_reported_names(space, "unrelated_columns") == [["channel"]]
    assert space.encode(table)[0].shape[1] == 21


def test_encoding_depends_on_the_row_alone(fit_space, rng, groups, measurements):
    labels = pa.array(create_noisy_labels(rng, groups), mask=rng.random(ROW_COUNT) < 0.1)
    space, table = fit_space(measurements | {"plan": labels})
    offsets = rng.permutation(ROW_COUNT)[:100]
    restored = pickle.loads(pickle.dumps(space))
    expected = space.encode(table)[0][offsets]
    np.testing.assert_array_equal(restored.encode(table.take(offsets))[0], expected)
    assert space.encode(table.slice(0, 0))[0].shape == (0, 3)


def test_unknown_and_missing_values_encode_as_finite(fit_space, rng, groups, measurements):
    space, _ = fit_space(measurements | {"plan": create_noisy_labels(rng, groups)})
    table = pa.table({"age": [None, np.inf], "spend": [None, 1e308], "plan": [None, "new"]})
    rows, is_usable = space.encode(table)
    assert np.isfinite(rows).all()
    assert is_usable.tolist() == [False, True]


@pytest.mark.parametrize("row_count", [1, 2, 3, 10, 40, 300])
@pytest.mark.parametrize("names", [None, ["color"], ["color", "town"], ["color", "embedding"]])
def test_small_tables_keep_a_feature(fit_space, mixed_table, row_count, names):
    table = mixed_table.slice(0, row_count).select(names or mixed_table.column_names)
    rows = fit_space(table)[0].encode(table)[0]
    assert rows.shape[0] == row_count
    assert rows.shape[1] > 0
    assert np.isfinite(rows).all()
