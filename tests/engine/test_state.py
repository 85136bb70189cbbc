import io
import multiprocessing
import os
import random
import time

import numpy as np
import pandas as pd
import pytest

import tamis
from benchmarks.data import mixture
from tamis.cli import main
from tamis.compute import sum_by_nearest
from tamis.engine import checkpoints
from tamis.io import limits

FOR_EACH_ANALYSIS = pytest.mark.parametrize(
    "analyze", [tamis.summarize, tamis.cluster, tamis.outliers]
)


pytestmark = pytest.mark.usefixtures("in_temporary_directory")


def create_frame(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        rng.normal(size=(n, 3)) + 9 * rng.integers(3, size=(n, 1)), columns=[*"abc"]
    )
    return frame.round(3).assign(shop=rng.choice([*"xyz"], n))


def get_rows(result):
    return result.rows.to_pydict()


@FOR_EACH_ANALYSIS
def test_a_second_file_continues_the_first(analyze):
    first, second = create_frame(40_000, 0), create_frame(30_000, 1)
    first.to_csv("1.csv", index=False)
    second[["shop", *"cba"]].rename(columns=str.upper).to_csv("2.csv", sep=";", index=False)
    analyze("1.csv", 3, state="s")
    continued = analyze("2.csv", 3, state="s")
    assert continued.n_rows == 70_000
    for same in (
        analyze(["1.csv", "2.csv"], 3, state="whole"),
        analyze("s", 3),
        analyze(tamis.load("s"), 3),
    ):
        assert get_rows(same) == get_rows(continued)


def test_no_row_is_counted_twice():
    def count_rows(source="log*.csv"):
        return tamis.summarize(source, 3, state="s").n_rows

    create_frame(100, 0).to_csv("log.csv", index=False)
    assert (count_rows(), count_rows()) == (100, 100)
    create_frame(50, 1).to_csv("log.csv", index=False, header=False, mode="a")
    assert count_rows() == 150
    create_frame(10, 2).to_csv("log2.csv", index=False)
    assert count_rows() == 160
    create_frame(200, 3).to_csv("log.csv", index=False)  # Another file under the old name.
    assert count_rows() == 360
    os.utime("log.csv", (0, 0))
    assert (count_rows(), count_rows(create_frame(5, 4))) == (360, 365)


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (
            lambda: tamis.summarize(create_frame(9, 0), 4, state="s"),
            "s: the state and this run differ in k",
        ),
        (lambda: tamis.cluster(create_frame(9, 0), 3, state="s"), "differ in command"),
        (
            lambda: tamis.summarize(create_frame(9, 0).drop(columns="b"), state="s"),
            "these columns: b",
        ),
        (lambda: tamis.summarize(io.BytesIO(b'a,b,c,shop\n1,2,3,"x\n'), state="s"), "quote"),
        (lambda: tamis.outliers("s"), "state of 'tamis summarize'"),
    ],
)
def test_a_run_that_does_not_fit_leaves_the_state_alone(run, cause, tmp_path):
    tamis.summarize(create_frame(100, 0), 3, state="s")
    before = (tmp_path / "s").read_bytes()
    with pytest.raises(tamis.InputError, match=cause):
        run()
    assert (tmp_path / "s").read_bytes() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_run_that_is_killed_fifty_times_ends_as_an_unbroken_one(monkeypatch):
    create_frame(150_000, 0).to_csv("t.csv", index=False)
    expected = tamis.summarize("t.csv", 5)
    monkeypatch.setattr(limits, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(checkpoints, "_MIN_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_BACKOFF_FACTOR", 0)
    rng, fork_context, counts = random.Random(0), multiprocessing.get_context("fork"), set()
    for _ in range(50):
        started = fork_context.Event()

        def report_progress(*_, started=started):
            started.set()
            time.sleep(0.01)

        options = {"state": "s", "progress": report_progress}
        run = fork_context.Process(target=tamis.summarize, args=("t.csv", 5), kwargs=options)
        run.start()
        started.wait(2)
        time.sleep(rng.uniform(0, 0.08))
        run.kill()
        run.join()
        counts.add(tamis.load("s").n_rows if os.path.exists("s") else 0)
    assert len(counts) > 10
    result = tamis.summarize("t.csv", 5, state="s")
    assert (result.n_rows, get_rows(result)) == (150_000, get_rows(expected))


@FOR_EACH_ANALYSIS
def test_states_with_other_seeds_and_scales_merge(analyze):
    parts = [create_frame(9000, 0), create_frame(20_000, 1).eval("a = 100 * a + 500\nshop = 'w'")]
    parts[1].loc[7, "b"] = 1e4
    for seed, part in enumerate(parts):
        analyze(part, 4, state=f"s{seed}", random_state=seed)
    assert main(["merge", "s0", "s1", "-o", "both"]) == 0
    whole, merged = pd.concat(parts, ignore_index=True), analyze("both", 4)
    assert list(merged.to_pandas().a) == list(whole.a[merged.indices])
    if analyze is tamis.outliers:
        assert merged.indices[0] == 9007
    else:
        cost = "score" if analyze is tamis.summarize else "cost"
        assert getattr(merged, cost) == pytest.approx(getattr(analyze(whole, 4), cost), rel=0.03)
        assert merged.weights.sum() == pytest.approx(29_000)


def test_merging_refuses_incompatible_states_by_name(capsys):
    tamis.summarize(create_frame(50, 0), 3, state="a")
    tamis.summarize(create_frame(50, 0), 4, state="k")
    tamis.summarize(create_frame(50, 0).assign(more=1), 3, state="wide")
    tamis.Reservoir().fit(np.eye(3)).save("model")
    causes = {"k": "k: 3 and 4", "wide": "'more'", "model": "Reservoir", "out": "also an input"}
    for other, cause in causes.items():
        assert main(["merge", "a", other, "-o", "out"]) == 2
        assert cause in capsys.readouterr().err
    assert not os.path.exists("out")


@pytest.mark.parametrize("n_shards", [16, 256])
def test_merged_shards_of_a_sorted_stream_cost_what_one_pass_does(n_shards):
    X = mixture(200_000, ordered=True, groups=20, columns=16)[0]
    merged = tamis.KMedian(20, random_state=0)
    for seed, shard in enumerate(np.array_split(X, n_shards)):
        merged.merge(tamis.KMedian(20, random_state=seed).partial_fit(shard))
    whole = tamis.KMedian(20, random_state=0).partial_fit(X)
    ours, theirs = (sum_by_nearest(X, each.cluster_centers_)[1].sum() for each in (merged, whole))
    assert ours <= 1.01 * theirs


@pytest.mark.parametrize(
    ("analyze", "options"),
    [
        (tamis.summarize, {"goal": "diverse"}),
        (tamis.summarize, {"ignore": "a"}),
        (tamis.cluster, {"metric": "cosine"}),
        (tamis.outliers, {"scale": "none"}),
    ],
)
def test_reading_a_state_refuses_options_that_it_was_not_made_with(analyze, options):
    analyze(create_frame(300, 0), state="plain.tamis")
    with pytest.raises(tamis.InputError, match=f"differ in {next(iter(options))}"):
        analyze("plain.tamis", **options)
    made = analyze(create_frame(300, 0), state="own.tamis", **options)
    assert (
        get_rows(analyze("own.tamis", **options))
        == get_rows(analyze("own.tamis"))
        == get_rows(made)
    )


def test_a_series_continues_from_its_state():
    values = np.sin(np.arange(3000) / 8) + np.random.default_rng(0).normal(0, 0.05, 3000)
    values[700] = 9
    frame = pd.DataFrame({"at": pd.date_range("2024", periods=3000, freq="h"), "load": values})
    tamis.series(frame[:1000], state="s")
    expected = tamis.series(frame)
    for result in tamis.series(frame[1000:], state="s"), tamis.series("s"):
        np.testing.assert_array_equal(result.scores, expected.scores)
        assert get_rows(result) == get_rows(expected)


@FOR_EACH_ANALYSIS
def test_reading_a_result_changes_no_state(analyze, tmp_path):
    analyze(create_frame(40_000, 0), 3, state="s")
    state = tamis.load("s")
    analyze(state, 3)
    state.save("again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "s").read_bytes()


@FOR_EACH_ANALYSIS
def test_the_thread_count_changes_nothing(analyze, monkeypatch):
    create_frame(200_000, 0).sort_values("a").to_csv("t.csv", index=False)
    results = []
    for thread_count in "1", "5":
        monkeypatch.setenv("TAMIS_THREADS", thread_count)
        results.append(get_rows(analyze("t.csv", 4)))
    assert results[0] == results[1]
