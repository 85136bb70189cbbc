"""States written by released versions. Never make these files again: add a directory beside them.

Each was given `ROWS`: an estimator, their first half and then a merge of the second; a command,
`TABLE` through a pipe. In version 2, the estimators' are those of version 1, saved again.
"""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tamis
from tamis.cli import main

FIXTURE_DIRECTORIES = [Path(__file__).with_name(f"version_{version}") for version in (1, 2)]
ROW_COUNT, OUTLIER_INDEX = 300, 250
_STEPS = np.arange(ROW_COUNT)[:, None]
ROWS = (10 * (_STEPS % 3) + _STEPS**2 * [7, 11, 13] % [101, 103, 107] / 100).round(2)
ROWS[OUTLIER_INDEX, 0] = 90
TABLE = pd.DataFrame(ROWS, columns=[*"abc"]).assign(
    shop=[*"xyz"] * (ROW_COUNT // 3),
    day=pd.to_datetime("2026-01-01")
    + pd.to_timedelta(np.arange(ROW_COUNT) % 3 * 9 + np.arange(ROW_COUNT) % 2, "D"),
)


def parametrize_states(*names):
    paths = [directory / f"{name}.tamis" for directory in FIXTURE_DIRECTORIES for name in names]
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}-{path.stem}"
    )


@pytest.fixture(params=FIXTURE_DIRECTORIES, ids=lambda directory: directory.name)
def directory(request):
    return request.param


def load_and_continue(path):
    """The estimator, after the same rows once stream."""
    model = tamis.load(path)
    assert model.n_samples_seen_ == ROW_COUNT
    return model.partial_fit(ROWS)


def is_one_of_each_group(rows):
    return sorted(np.round(rows[:, 1] / 10)) == [0, 1, 2]


@parametrize_states(
    "representative",
    "diverse",
    "covering",
    "sieve-logdet",
    "sieve-exemplar",
    "sieve-sums",
    "reservoir",
)
def test_picks_are_the_streams_rows(path):
    for model in tamis.load(path), load_and_continue(path):
        assert len(model.indices_) == 3
        np.testing.assert_array_equal(model.rows_, ROWS[model.indices_ % ROW_COUNT])
        if hasattr(model, "weights_") and model.given is None:
            assert model.weights_.sum() == pytest.approx(model.n_samples_seen_)


@parametrize_states("coreset", "stream", "lsearch", "primal-dual")
def test_centers_are_the_groups(path):
    for model in tamis.load(path), load_and_continue(path):
        assert is_one_of_each_group(model.cluster_centers_ - 0.5)
        assert model.weights_.sum() == pytest.approx(model.n_samples_seen_)


@parametrize_states("streakhc")
def test_the_tree_separates_the_groups(path):
    for model in tamis.load(path), load_and_continue(path):
        assert sorted(model.predict(ROWS[:3])) == [0, 1, 2]


@parametrize_states("detector")
def test_the_detector_finds_the_outlier(path):
    for model in tamis.load(path), load_and_continue(path):
        assert model.score_samples(ROWS).argmin() == OUTLIER_INDEX


@pytest.mark.parametrize(
    ("name", "function", "options"),
    [
        ("summarize", tamis.summarize, {}),
        ("summarize-per", tamis.summarize, {"per": "shop", "goal": "diverse"}),
        ("cluster", tamis.cluster, {}),
        ("outliers", tamis.outliers, {}),
    ],
)
def test_a_commands_state_is_read_and_continued(name, function, options, directory, tmp_path):
    state = shutil.copy(directory / f"command-{name}.tamis", tmp_path)
    stream = io.BytesIO(TABLE.to_csv(index=False).encode())
    for n, result in (
        (ROW_COUNT, function(state)),
        (2 * ROW_COUNT, function(stream, state=state, **options)),
    ):
        assert result.n_rows == n
        actual, expected = result.to_pandas(), TABLE.iloc[result.indices % ROW_COUNT]
        np.testing.assert_array_equal(actual[[*"abc", "shop"]], expected[[*"abc", "shop"]])
        assert actual.a[0] == 90 if function is tamis.outliers else set(actual.shop) == {*"xyz"}


def test_a_watch_continues_without_warming_up(directory, tmp_path, capsys):
    state = shutil.copy(directory / "command-watch.tamis", tmp_path)
    assert tamis.cluster(state, 3).weights.sum() == pytest.approx(ROW_COUNT)
    TABLE[:5].assign(b=[0.5, 10.5, 20.5, -70, 10.5]).to_csv(tmp_path / "t.csv", index=False)
    assert main(["watch", str(tmp_path / "t.csv"), "--no-follow", "--state", state]) == 0
    assert f'"tamis_row": {ROW_COUNT + 3},' in capsys.readouterr().out


def test_an_arrays_state_gives_its_rows(directory):
    result = tamis.summarize(directory / "command-array.tamis")
    np.testing.assert_array_equal(result.to_pandas().iloc[:, 2:], ROWS[result.indices])


def test_a_clusterer_keeps_its_groups():
    path = FIXTURE_DIRECTORIES[1] / "clusterer.tamis"
    for model in tamis.load(path), load_and_continue(path):
        assert sorted(model.predict(ROWS[:3])) == [0, 1, 2]


def test_a_file_is_resumed_in_its_unterminated_last_line(tmp_path):
    # The state has read 200 rows and "20." of the next, from a file that has since been moved.
    state = shutil.copy(FIXTURE_DIRECTORIES[1] / "command-file.tamis", tmp_path)
    assert tamis.load(state).n_rows == 201
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    assert tamis.summarize(tmp_path / "table.csv", 3, state=state).n_rows == ROW_COUNT


def create_sensor_table(first_step):
    """Return 300 minutes of two sensors. The states below were given those from step 0."""
    steps = np.arange(first_step, first_step + ROW_COUNT).repeat(2)
    times = pd.to_datetime("2026-01-01") + pd.to_timedelta(steps, "min")
    values = np.tile([10, 50], ROW_COUNT) + steps**2 * 7 % 101 / 100
    return pd.DataFrame({"time": times, "sensor": [*"ab"] * ROW_COUNT, "value": values})


def copy_state(name, tmp_path):
    return shutil.copy(FIXTURE_DIRECTORIES[1] / f"{name}.tamis", tmp_path)


def test_sensor_watch_continues_without_a_warm_up(tmp_path):
    table = create_sensor_table(ROW_COUNT)
    table.loc[21, "value"] = 90
    (alert,) = tamis.watch(table, state=copy_state("sensors-watch", tmp_path))
    assert (alert["tamis_row"], alert["tamis_key"]) == (2 * ROW_COUNT + 21, "b")


def test_series_with_keys_continues(tmp_path):
    table = create_sensor_table(ROW_COUNT)
    table.loc[21, "value"] = 90
    result = tamis.series(table, state=copy_state("sensors-series", tmp_path))
    assert result.to_pandas().loc[0, ["tamis_row", "sensor"]].tolist() == [2 * ROW_COUNT + 21, "b"]


def test_report_remembers_rows_for_duplicates(tmp_path):
    report = tamis.report(create_sensor_table(0)[:5], state=copy_state("sensors-report", tmp_path))
    assert [finding.count for finding in report.findings if "duplicate" in finding.kind] == [5]
