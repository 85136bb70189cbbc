"""Dask, on a real cluster of worker processes."""

import copy
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import cloudpickle
import dask.array
import numpy as np
import pandas as pd
import pytest
from distributed import WorkerPlugin, get_task_stream

import tamis
from benchmarks.data import mixture
from benchmarks.servers import serve_http
from tamis.cli import main
from tamis.engine import dask_executor

X = mixture(120_000, ordered=True, groups=6, columns=4)[0].round(3)
X[77_777, 2] = 500
FRAME = pd.DataFrame(X.astype(float).round(3), columns=[*"abcd"]).assign(n=np.arange(len(X)))


@pytest.fixture(autouse=True)
def create_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dask_executor, "_MIN_SPLIT_BYTES", 400_000)
    monkeypatch.setattr(dask_executor, "_MERGE_FAN_IN", 3)
    FRAME.to_parquet("t.parquet", row_group_size=7000)
    FRAME.to_csv("t.csv", index=False)


@pytest.mark.parametrize("source", ["t.parquet", "t.csv"])
def test_results_are_the_local_ones(client, source):
    distributed, local = (tamis.summarize(source, 6, client=each) for each in (client, None))
    assert distributed.score == pytest.approx(local.score, rel=0.01)
    assert distributed.rows["n"].to_pylist() == list(distributed.indices)
    assert tamis.outliers(source, client=client).indices[0] == 77_777


@pytest.mark.parametrize("read", [pd.read_csv, pd.read_parquet])
def test_workers_write_every_row_in_order(client, read):
    name = f"labels.{read.__name__[5:]}"
    result = tamis.cluster("t.csv", 6, labels=name, client=client)
    written = read(name)
    assert list(written.tamis_row) == list(written.n) == list(range(len(X)))
    assert list(written.tamis_cluster) == list(result.predict(FRAME))
    assert list(result.weights) == list(np.bincount(written.tamis_cluster))
    assert sorted(os.listdir()) == [name, "t.csv", "t.parquet"]


def test_dask_collections_are_sources(client):
    frames = pytest.importorskip("dask.dataframe")
    for source in dask.array.from_array(X, (25_000, 2)), frames.from_pandas(FRAME, npartitions=5):
        for each in client, None:
            assert tamis.outliers(source, client=each).indices[0] == 77_777
            assert tamis.cluster(source, 6, client=each).n_rows == len(X)


def test_the_command_takes_an_address_and_a_state(client, capsys):
    command = ["summarize", "t.parquet", "--scheduler", client.scheduler.address, "--state", "s"]
    assert (main(command), main(command)) == (0, 0)
    assert "Added 0 new rows to s, which now stands for 120,000" in capsys.readouterr().err


class KillOnce(WorkerPlugin):
    """Kills the first worker that starts on a split, and records that in a file."""

    def __init__(self, marker_path):
        self.marker_path = marker_path

    def transition(self, key, start, finish, **_):
        if finish == "executing" and "aggregate_split" in str(key):
            with suppress(FileExistsError):
                self.marker_path.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_changes_nothing(client, tmp_path):
    expected = tamis.summarize("t.csv", 6, client=client)
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Workers cannot import tests.
    client.register_plugin(KillOnce(marker_path := tmp_path / "killed"), name="kill")
    try:
        result = tamis.summarize("t.csv", 6, client=client)
    finally:
        client.unregister_worker_plugin("kill")
    assert marker_path.exists()
    assert result.rows.equals(expected.rows)


def count_splits(client, source):
    with get_task_stream(client) as stream:
        result = tamis.summarize(source, 6, client=client)
    assert result.rows["n"].to_pylist() == list(result.indices)
    assert result.n_rows == len(X)
    return sum("aggregate_split" in str(task["key"]) for task in stream.data)


def test_small_files_are_combined_and_quoted_ones_are_cut(client, tmp_path):
    (tmp_path / "parts").mkdir()
    for start in range(0, len(X), 1000):
        FRAME[start : start + 1000].to_csv(f"parts/{start}.csv", index=False)
    assert 8 < count_splits(client, "parts") < 20
    FRAME.assign(text='one "two",\nthree').to_csv("quoted.csv", index=False)
    assert count_splits(client, "quoted.csv") > 8


def test_each_split_has_its_own_random_stream():
    template = tamis.summarize(FRAME[:1], 1).study
    draws = set()
    for index in range(4):
        state = copy.deepcopy(template)
        state.reseed(index)
        draws.add(state.aggregators["summary"].sketch.rng(0).random())
    assert len(draws) == 4


def test_the_keys_of_a_series_are_the_local_ones(client):
    rng = np.random.default_rng(0)
    for part, sensors in enumerate(["ab", "cb"]):
        seconds = 1_700_000_000 + 100 * part + np.arange(200) // 2
        table = {"ts": seconds, "sensor": [*sensors] * 100, "value": rng.normal(size=200)}
        pd.DataFrame(table).to_csv(f"sensors{part}.csv", index=False)
    distributed, local = (tamis.series("sensors*.csv", client=each) for each in (client, None))
    assert distributed.keys == local.keys == ["a", "b", "c"]
    np.testing.assert_array_equal(distributed.scores, local.scores)


def test_a_series_is_the_local_one(client):
    distributed, local = (tamis.series("t.csv", "c", client=each) for each in (client, None))
    np.testing.assert_array_equal(distributed.scores, local.scores)
    assert distributed.rows.equals(local.rows)


def test_workers_read_urls(client):
    with serve_http() as server:
        server.files["/t.parquet"] = Path("t.parquet").read_bytes()
        assert count_splits(client, f"{server.url}/t.parquet") > 1


@pytest.mark.parametrize("options", [{"date_format": "%d/%m/%Y"}, {}])
def test_all_partitions_of_a_frame_have_one_date_order(client, options):
    frames = pytest.importorskip("dask.dataframe")
    first_days = ["01/02/2024" if options else "25/02/2024", "02/02/2024"]
    frame = pd.DataFrame({"day": [*first_days, "03/02/2024", "04/02/2024"], "x": [1.0, 2, 3, 4]})
    source, path = frames.from_pandas(frame, npartitions=2), Path("out.parquet").absolute()
    for each in client, None:
        tamis.cluster(source, 1, labels=path, client=each, **options)
        assert list(pd.read_parquet(path).day.dt.month) == [2] * 4
