"""Values that are wrong for their group, through `tamis.outliers`."""

import re

import numpy as np
import pandas as pd
import pytest

import tamis

REASON_PATTERN = re.compile(
    r'(\w+) (\S+) \(rows with (\w+) (?:"(.*?)"|(missing)|(\S+)(?: to (\S+))?) '
    r"usually have (\S+?)(?: to (\S+))?\)"
)


def create_listings(seed, row_count=6000):
    """Return a table whose values have four digits, so that reasons give them exactly."""
    rng = np.random.default_rng(seed)
    city, carat = rng.integers(0, 30, row_count), rng.lognormal(0, 0.6, row_count)
    numbers = {
        "sales": np.geomspace(10, 3000, 30)[city] * rng.lognormal(0, 0.15, row_count),
        "carat": carat,
        "price": 100 * carat**1.7 * rng.lognormal(0, 0.1, row_count),
    }
    frame = pd.DataFrame(numbers).map(lambda value: float(f"{value:.3g}"))
    frame.loc[rng.random(row_count) < 0.1, "sales"] = np.nan
    return frame.assign(city=[f"City {index}" if index != 15 else None for index in city])


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_is_recomputed_from_the_rows(seed):
    frame = create_listings(seed)
    frame.loc[::100, "sales"] *= 10
    frame.loc[50::200, "price"] = (frame.price[50::200] / 10).round(6)
    targets = set()
    for row in tamis.outliers(frame, top=300, each=True).to_pandas().itertuples():
        for match in REASON_PATTERN.finditer(row.tamis_reason):
            name, value, predictor, label, missing, first, last, low, high = match.groups()
            column = frame[predictor]
            if first:
                is_member = column.between(float(first), float(last or first))
            else:
                is_member = column.isna() if missing else column == label
            assert is_member[row.tamis_row]
            values = frame[name][is_member].dropna()
            expected = [
                frame[name][row.tamis_row],
                values.quantile(0.05, "higher"),
                values.quantile(0.95, "lower"),
            ]
            assert [float(value), float(low), float(high or low)] == pytest.approx(expected, 6e-4)
            targets.add(name)
    assert {"sales", "price"} <= targets


def test_price_that_is_wrong_for_its_carat_is_found():
    frame = create_listings(0)
    row = int((frame.carat - 1.6).abs().idxmin())
    frame.loc[row, "price"] /= 10
    first = tamis.outliers(frame, each=True).to_pandas().iloc[0]
    assert (first.tamis_row, first.tamis_odd) == (row, True)
    assert "price" in first.tamis_reason
    assert "carat" in first.tamis_reason


def test_per_exempts_values_that_are_usual_for_their_group():
    rng = np.random.default_rng(0)
    sensor = np.where(np.arange(5000) < 50, "furnace", rng.choice(["hall", "yard"], 5000))
    frame = pd.DataFrame({"sensor": sensor, "load": rng.normal(size=5000)})
    frame["heat"] = rng.normal(np.where(sensor == "furnace", 900, 20), 2)
    frame.loc[7, "heat"] = 20.0
    assert tamis.outliers(frame).n_odd >= 49
    rows = tamis.outliers(frame, per="sensor", each=True).to_pandas().query("tamis_odd")
    assert rows.tamis_row.iloc[0] == 7
    assert len(rows) <= 3
    assert rows.tamis_reason.iloc[0].startswith('heat 20 (rows with sensor "furnace" usually have')
