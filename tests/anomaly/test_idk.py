import numpy as np
import pytest

import tamis
from tests.naive import isolation as naive


def compute_naive_scores(rows, data, cells):
    samples = cells.centers.reshape(cells.t, cells.psi, -1).tolist()
    row_codes, data_codes = (
        [[naive.find_cell(x, s, True) for s in samples] for x in X.tolist()] for X in (rows, data)
    )
    return [np.mean([naive.similarity(a, b) for b in data_codes]) for a in row_codes]


def generate_machine_groups(seed=0):
    rng = np.random.default_rng(seed)
    groups = [rng.normal(size=(rng.integers(100, 200), 2)) for _ in range(40)]
    groups[7] *= 0.2  # Each of its rows is an inlier.
    return groups


def test_idk_is_the_mean_similarity_to_the_data():
    X = np.random.default_rng(0).integers(0, 6, (40, 2)).astype(float)
    model, rows = tamis.IDK(4, 10, random_state=0).fit(X), np.vstack([X, [[99, 99]]])
    np.testing.assert_allclose(
        model.score_samples(rows), compute_naive_scores(rows, X, model.mean_map_.cells)
    )
    assert model.predict(rows)[-1] == -1


def test_groups_are_scored_by_idk_on_their_mean_maps():
    groups = [each[:8] for each in generate_machine_groups()[:10]]
    model = tamis.GroupDetector(3, 3, 6, random_state=0).fit(groups)
    maps = np.array([(model.cells_.counts(each) / 8).ravel() for each in groups])
    np.testing.assert_allclose(
        model.scores_, compute_naive_scores(maps, maps, model.mean_map_.cells)
    )


@pytest.mark.parametrize("seed", range(3))
def test_an_anomalous_group_of_normal_rows_is_found(seed):
    groups = generate_machine_groups(seed)
    model = tamis.GroupDetector(random_state=seed).fit(groups)
    assert model.score_samples(groups).argmin() == 7
    assert list(np.flatnonzero(model.predict(groups) == -1)) == [7]
    labels = np.repeat([f"m{i:02}" for i in range(40)], [len(each) for each in groups])
    labeled = tamis.GroupDetector(random_state=seed).fit(np.vstack(groups), groups=labels)
    np.testing.assert_array_equal(labeled.scores_, model.scores_)


def test_too_few_groups_are_refused():
    with pytest.raises(tamis.InputError, match="at least 3"):
        tamis.GroupDetector().fit(generate_machine_groups()[:2])
