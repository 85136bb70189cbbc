import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import tamis
from tamis.cli import main

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_month(0).to_csv("january.csv", index=False)


def create_month(seed, row_count=3000, price_factor=1):
    rng = np.random.default_rng(seed)
    columns = {
        "price": price_factor * rng.lognormal(4.5, 0.3, row_count).round(2),
        "nights": rng.integers(1, 15, row_count),
        "room": rng.choice(["single", "double"], row_count),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("command", [None, "outliers", "summarize", "cluster"])
def test_a_month_in_another_unit_is_odd_against_a_file_or_any_state(command):
    reference = "january.csv"
    if command:
        reference = "january.tamis"
        assert main([command, "january.csv", "--state", reference]) == 0
    before = Path(reference).read_bytes()
    result = tamis.outliers(create_month(1, 2000, 100), reference=reference)
    assert result.n_odd == result.n_rows == result.scored_count == 2000
    assert result.rows["tamis_reason"][0].as_py().startswith("price ")
    assert tamis.outliers(create_month(1), reference=reference).n_odd <= 3
    assert Path(reference).read_bytes() == before


def test_a_score_does_not_depend_on_the_other_new_rows():
    rows = create_month(1, 200)
    mixed = pd.concat([rows, create_month(2, 5000, 100)])
    tamis.outliers(rows, reference="january.csv", scores="alone.csv")
    pipe = io.BytesIO(mixed.to_csv(index=False).encode())
    tamis.outliers(pipe, reference=create_month(0), scores="mixed.csv")
    alone, mixed = (pd.read_csv(name).tamis_score[:200] for name in ("alone.csv", "mixed.csv"))
    np.testing.assert_allclose(alone, mixed, rtol=1e-5)


def test_one_new_row_is_scored():
    create_month(1, 1, 100).to_csv("new.csv", index=False)
    assert main(["outliers", "new.csv", "--reference", "january.csv", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv").tamis_odd.tolist() == [True]


def test_new_dates_are_read_in_the_order_of_the_reference():
    days = pd.date_range("2024-03-01", "2024-03-31").repeat(20).strftime("%d/%m/%Y")
    create_month(0, len(days)).assign(day=days).to_csv("march.csv", index=False)
    create_month(1, 1).assign(day="11/03/2024").to_csv("new.csv", index=False)
    result = tamis.outliers("new.csv", reference="march.csv")
    assert result.rows["day"][0].as_py().month == 3


def test_outputs_are_as_private_as_the_reference_and_never_replace_it():
    os.chmod("january.csv", 0o600)
    tamis.outliers(create_month(1), reference="january.csv", scores="scores.csv")
    assert os.stat("scores.csv").st_mode & 0o077 == 0
    with pytest.raises(tamis.InputError, match=r"january\.csv"):
        tamis.outliers(create_month(1), reference="january.csv", scores="january.csv")
    assert len(pd.read_csv("january.csv").columns) == 3


@pytest.mark.parametrize("options", [{"state": "s.tamis"}, {"group_by": "room"}])
def test_options_that_would_learn_are_refused(options):
    with pytest.raises(tamis.InputError, match="a reference scores the rows of a source"):
        tamis.outliers(create_month(1), reference="january.csv", **options)


def test_a_missing_column_is_named():
    with pytest.raises(tamis.InputError, match=r"lack columns.*price"):
        tamis.outliers(create_month(1).drop(columns="price"), reference="january.csv")


@pytest.mark.parametrize("sigma", [0.3, 0.8])
def test_the_encoder_passes_a_month_in_another_unit_to_the_detector(sigma):
    rng = np.random.default_rng(0)
    january, february = (
        create_month(s).assign(price=rng.lognormal(4, sigma, 3000)) for s in (0, 1)
    )
    pipeline = make_pipeline(tamis.TableEncoder(), tamis.OutlierDetector(random_state=0))
    pipeline.fit(january)
    assert np.sum(pipeline.predict(february) < 0) <= 5
    for factor, min_share in (100, 0.8), (1000, 0.99):
        converted = february.assign(price=factor * february.price)
        assert np.mean(pipeline.predict(converted) < 0) > min_share
    scores = pipeline.score_samples(february[:1].iloc[[0] * 4].assign(price=[1e4, 1e6, 1e9, 1e30]))
    assert (np.diff(scores) < 0).all()
