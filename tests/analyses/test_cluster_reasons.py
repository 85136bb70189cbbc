"""The figures in the descriptions of clusters, recomputed from the labeled rows."""

import re

import numpy as np
import pandas as pd
import pytest

import tamis


def create_customers(seed):
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(500, 4000))
    segment = rng.choice(3, row_count, p=[0.6, 0.3, 0.1])
    plan = np.where(rng.random(row_count) < 0.8, segment, rng.integers(0, 3, row_count))
    frame = pd.DataFrame(
        {
            "spend": rng.lognormal(2 + 2 * segment, 0.5).round(2),
            "visits": rng.poisson(3 + 20 * (segment == 1)),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 200, row_count) + 400 * (segment == 2), "D"),
            "plan": np.array(["free", "paid", None])[plan],
        }
    )
    frame.loc[rng.random(row_count) < 0.05, "spend"] = np.nan
    return frame


def check_figures(text, own, others):
    if match := re.fullmatch(r"plan (\w+) (\d+)% \(others (\d+)%\)", text):
        for percent, rows in (match[2], own), (match[3], others):
            share = (rows.plan.fillna("missing") == match[1]).mean()
            assert float(percent) == pytest.approx(100 * share, abs=0.501)
        return
    name, *figures = re.fullmatch(r"(\w+) (\S+) \(others (\S+)\)", text).groups()
    for figure, rows in zip(figures, (own, others), strict=True):
        median = rows[name].quantile(0.5, "lower")
        if name == "joined":
            assert pd.Timestamp(figure) == median
        else:
            assert float(figure) == pytest.approx(median, rel=5.1e-4)


@pytest.mark.parametrize("options", [{}, {"k": 5}, {"k": 3, "medoids": True}, {"method": "pskc"}])
@pytest.mark.parametrize("seed", range(3))
def test_every_figure_is_recomputed_from_the_rows(seed, options, tmp_path):
    frame = create_customers(seed)
    result = tamis.cluster(frame, labels=tmp_path / "labels.csv", **options)
    labels = pd.read_csv(tmp_path / "labels.csv").tamis_cluster
    for row in result.to_pandas().itertuples():
        is_member = labels == row.tamis_cluster
        assert row.tamis_share == pytest.approx(is_member.mean())
        for text in row.tamis_reason.split("; "):
            check_figures(text, frame[is_member], frame[~is_member & (labels >= 0)])
