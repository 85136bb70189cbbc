import io

import numpy as np
import pandas as pd
import pytest

import tamis


def create_weather(row_count=6000, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "temperature": rng.normal(20, 3, row_count),
        "pressure": rng.normal(1000, 9, row_count),
        "income": rng.lognormal(7, 0.6, row_count),
    }
    return pd.DataFrame(columns).round(1)


def to_pipe(frame):
    return io.BytesIO(frame.to_csv(index=False).encode())


@pytest.mark.parametrize("create_source", [pd.DataFrame, to_pipe])
@pytest.mark.parametrize("share", [0.001, 0.03, 1 / 3])
@pytest.mark.parametrize(
    ("name", "sentinel"), [("temperature", -999), ("income", 99999), ("pressure", 0)]
)
def test_a_sentinel_is_shown_once_with_its_count(create_source, share, name, sentinel):
    frame = create_weather()
    count = round(share * len(frame))
    frame.loc[100 : 99 + count, name] = sentinel
    frame.loc[7, "temperature"] = 60
    result = tamis.outliers(create_source(frame))
    rows = result.to_pandas()
    (shown,) = rows[rows[name] == sentinel].itertuples()
    assert (shown.tamis_odd, shown.tamis_count) == (True, count)
    assert shown.tamis_reason.startswith(f"{name} {sentinel} (a sentinel")
    assert rows.set_index("tamis_row").tamis_odd[7]
    assert count + 1 <= result.n_odd <= count + 4
    assert len(rows) == 20
    assert rows.tamis_score.is_monotonic_decreasing


@pytest.mark.parametrize("create_source", [pd.DataFrame, to_pipe])
def test_more_sentinels_than_candidates_hide_no_other_outlier(create_source):
    frame = create_weather(100_000)
    frame.loc[::4, "pressure"] = -999
    frame.loc[[5, 90_001], "temperature"] = 55, -20
    result = tamis.outliers(create_source(frame))
    counts = result.to_pandas().query("tamis_odd").set_index("tamis_row").tamis_count
    assert {5, 90_001} <= set(counts.index)
    assert counts.max() == pytest.approx(25_000, rel=0.02 * (create_source is to_pipe))
    assert result.n_odd == pytest.approx(25_002, rel=0.02)


def test_each_lists_the_rows_with_sentinels(tmp_path):
    frame = create_weather()
    frame.loc[100:129, "temperature"] = -999
    result = tamis.outliers(frame, 40, each=True, scores=tmp_path / "scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert set(range(100, 130)) <= set(result.indices[:32])
    assert len(set(result.indices)) == 40
    assert scores.tamis_reason[100:130].str.contains("sentinel").all()
    assert result.n_odd == scores.tamis_odd.sum()


@pytest.mark.parametrize(
    "draw_values",
    [
        lambda rng: rng.poisson(3, 5000),
        lambda rng: rng.lognormal(3, 1, 5000).round() * (rng.random(5000) < 0.7),
        lambda rng: rng.integers(0, 100, 5000),
        lambda rng: rng.normal(95, 3, 5000).round().clip(max=99),
        lambda rng: rng.choice([-1, 0, 1], 5000),
    ],
)
def test_a_frequent_value_that_belongs_to_its_column_is_no_sentinel(draw_values):
    frame = create_weather(5000).assign(value=draw_values(np.random.default_rng(0)))
    assert tamis.outliers(frame).n_odd <= 3


@pytest.mark.parametrize("share", [0.03, 0.3])
def test_sentinels_do_not_set_the_scale(share):
    frame = create_weather()
    is_sentinel = np.arange(len(frame)) < share * len(frame)
    frame.loc[is_sentinel, "temperature"] = -999
    scores = tamis.TableEncoder().fit_transform(frame)[~is_sentinel, 0]
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.01)
