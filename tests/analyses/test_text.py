"""Text columns through every command."""

import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from model2vec import StaticModel

import tamis
from benchmarks.text import measure_label_accuracy
from tamis.cli import main
from tamis.features.text.embedding import DEFAULT_MODEL
from tests.text_fixtures import OFF_TOPIC, CountingModel, create_sentences, load_default_model

pytestmark = pytest.mark.usefixtures("in_temporary_directory")


@pytest.fixture(autouse=True)
def require_model():
    load_default_model()


def create_frame(count, seed=0, **options):
    return pd.DataFrame({"id": range(count), "note": create_sentences(count, seed=seed, **options)})


def create_distinct_frame(count):
    return pd.DataFrame({"note": [f"{t} {i}" for i, t in enumerate(create_sentences(count))]})


def has_embedding_note(result):
    return any(each.code == "text_embedded" for each in result.diagnostics)


def test_picks_train_a_better_classifier_than_random_rows():
    picked, random = measure_label_accuracy(random_count=2)
    assert picked >= random + 0.15


@pytest.mark.parametrize("options", [{}, {"text": "NOTE"}, {"columns": "note"}])
def test_summary_has_one_row_for_each_topic(options):
    create_frame(600).to_csv("notes.csv", index=False)
    result = tamis.summarize("notes.csv", 2, **options)
    assert sorted(result.indices % 2) == [0, 1]
    assert result.weights.tolist() == [300, 300]
    assert result.rows.column_names == ["tamis_row", "tamis_share", "id", "note"]
    assert result.compared == ["note"]
    assert has_embedding_note(result)


def test_text_beside_other_columns_is_embedded_only_if_named():
    frame = create_frame(300).assign(amount=np.random.default_rng(0).normal(size=300))
    assert tamis.summarize(frame, 2).compared == ["amount"]
    assert tamis.summarize(frame, 2, text="note").compared == ["note", "amount"]
    with pytest.raises(tamis.InputError, match="'amount', named in text, holds double"):
        tamis.summarize(frame, 2, text="amount")


def test_lists_and_series_are_sources_and_empty_texts_are_excluded():
    texts = [*create_sentences(100), None, ""]
    for source in texts, pd.Series(texts):
        assert tamis.summarize(source, 2).weights.tolist() == [50, 50]
    with pytest.raises(tamis.InputError, match=r"no such file\.csv"):
        tamis.summarize(["no such file.csv"], 2)


@pytest.mark.parametrize("text", [None, "note"])
def test_each_row_is_embedded_once_however_rows_are_batched(text):
    frame, results = create_distinct_frame(9000), []
    for size in 9000, 700:
        model, batches = CountingModel(), (frame[i : i + size] for i in range(0, 9000, size))
        results.append(tamis.summarize(batches, 5, text=text, model=model))
        results[-1].plot() if size == 700 and text else None
        assert sorted(model.texts) == sorted(frame.note)
    assert results[0].rows == results[1].rows


def test_outliers_embed_once_in_each_pass():
    tamis.outliers(create_distinct_frame(500), model=(model := CountingModel()))
    assert len(model.texts) == 1000


def test_given_rows_and_classes_are_embedded():
    frame = create_frame(400).assign(part=["a"] * 200 + ["b"] * 200)
    given = frame.iloc[[0, 2, 4, 200, 202, 204]]
    result = tamis.summarize(frame, 1, per="part", given=given)
    assert (result.indices % 2).tolist() == [1, 1]


@pytest.mark.parametrize("has_reference", [False, True])
def test_off_topic_sentences_are_the_first_outliers(has_reference):
    pd.DataFrame({"note": create_sentences(800) + OFF_TOPIC}).to_csv("notes.csv", index=False)
    reference = create_frame(800, 1)[["note"]] if has_reference else None
    result = tamis.outliers("notes.csv", each=True, reference=reference, scores="scores.parquet")
    assert sorted(result.indices[:2]) == [800, 801]
    assert result.rows["tamis_reason"][0].as_py() == "note is far from its nearest rows"
    assert pd.read_parquet("scores.parquet").columns[-2:].tolist() == ["tamis_reason", "note"]


def test_clusters_label_and_predict_topics():
    create_frame(400).to_csv("notes.csv", index=False)
    result = tamis.cluster("notes.csv", 2, text="note", labels="labels.csv")
    labels = pd.read_csv("labels.csv")
    assert labels.columns.tolist() == ["tamis_row", "tamis_cluster", "id", "note"]
    assert labels.groupby(labels.id % 2).tamis_cluster.nunique().tolist() == [1, 1]
    assert result.predict(create_frame(2, 1)).tolist() == labels.tamis_cluster[:2].tolist()


def test_report_of_a_state_needs_no_model_and_shows_no_embedding(monkeypatch):
    tamis.report(create_frame(300), text="note", state="report.state")
    monkeypatch.setitem(sys.modules, "model2vec_rs", None)
    page = tamis.report("report.state").to_html()
    assert "please help with my" in page
    assert "tamis_embedding" not in page


def test_compare_finds_a_new_topic_and_no_change_without_one():
    reference, current = create_frame(1000), create_frame(1000, 1)
    assert not tamis.compare(reference, current, text="note").has_drift
    current.loc[:39, "note"] = create_sentences(40, ["cooking"])
    tamis.summarize(reference, 2, state="reference.state")
    for source in reference, "reference.state":
        result = tamis.compare(source, current)
        assert result.has_drift
        assert result.rows["column"][0].as_py() == "note"
        assert result.new_rows.column_names[-2:] == ["id", "note"]
        assert result.new_rows["tamis_row"][0].as_py() < 40
        assert "tamis_embedding" not in result.to_html()


def test_compare_finds_no_change_in_repeated_texts():
    texts, rng = create_sentences(4), np.random.default_rng(0)
    sides = [pa.table({"note": rng.choice(texts, 1000).tolist()}) for _ in range(2)]
    assert not tamis.compare(*sides, text="note").has_drift


@pytest.mark.parametrize("options", [{"text": "note"}, {}, {"state": "watch.state"}])
def test_watch_alerts_on_an_off_topic_line(options):
    frame = create_frame(700)
    frame.loc[600, "note"] = OFF_TOPIC[0]
    (alert,) = tamis.watch((frame[i : i + 70] for i in range(0, 700, 70)), **options)
    assert (alert["tamis_row"], alert["tamis_kind"]) == (600, "row")
    assert list(alert)[-2:] == ["id", "note"]


def test_dask_partitions_are_embedded():
    frame = create_frame(600)
    frame.loc[450, "note"] = OFF_TOPIC[0]
    partitions = dd.from_pandas(frame, npartitions=3)
    assert sorted(tamis.summarize(partitions, 2).indices % 2) == [0, 1]
    assert tamis.outliers(partitions, text="note").indices[0] == 450


@pytest.mark.parametrize("text", [None, "note"])
def test_continued_state_equals_an_unbroken_run(text, monkeypatch):
    frame = create_frame(900)
    tamis.summarize(frame[:400], 4, text=text, state="notes.state")
    continued = tamis.summarize(frame[400:], 4, state="notes.state")
    assert continued.rows == tamis.summarize(frame, 4, text=text).rows
    monkeypatch.setitem(sys.modules, "model2vec_rs", None)
    assert tamis.summarize("notes.state").rows == continued.rows


def test_state_refuses_another_model_or_column(capsys):
    original, frame = StaticModel.from_pretrained(DEFAULT_MODEL), create_frame(100)
    StaticModel(original.embedding[:, :8].copy(), original.tokenizer).save_pretrained("small")
    for name, model in ("a", None), ("b", None), ("c", "small"):
        tamis.summarize(frame, 2, text="note", model=model, state=f"{name}.state")
    with pytest.raises(tamis.InputError, match=r"differ in model: minishlab.* and .*small"):
        tamis.summarize(frame, 2, model="small", state="a.state")
    with pytest.raises(tamis.InputError, match="differ in text"):
        tamis.summarize(frame, 2, text="id", state="a.state")
    for function in tamis.compare, lambda a, b, model: tamis.outliers(b, reference=a, model=model):
        with pytest.raises(tamis.InputError, match="differ in model"):
            function("a.state", frame, model="small")
    assert main(["merge", "a.state", "c.state", "-o", "merged.state"]) == 2
    assert "differ in model" in capsys.readouterr().err
    assert main(["merge", "a.state", "b.state", "-o", "merged.state"]) == 0
    assert tamis.summarize("merged.state").weights.tolist() == [100, 100]


def test_state_of_an_object_model_needs_that_object_to_continue():
    frame = create_frame(100)
    tamis.summarize(frame, 2, model=CountingModel(), state="notes.state")
    with pytest.raises(tamis.InputError, match="pass model="):
        tamis.summarize(frame, 2, state="notes.state")
    with pytest.raises(tamis.InputError, match="differ in model"):
        tamis.summarize(frame, 2, model=CountingModel(1), state="notes.state")
    assert tamis.summarize(frame, 2, model=CountingModel(), state="notes.state").n_rows == 200


def test_dask_continues_a_state_with_its_text_columns():
    frame = create_frame(300).assign(amount=np.random.default_rng(0).normal(size=300))
    tamis.summarize(frame, 2, text="note", state="notes.state")
    result = tamis.summarize(dd.from_pandas(frame, npartitions=2), 2, state="notes.state")
    assert (result.n_rows, result.compared) == (600, ["note", "amount"])


def test_distinct_odd_log_lines_are_shown_and_alert_separately():
    kinds = "connection accepted from", "request served for", "session closed by"
    lines = [f"10:00:{i % 60:02} {kinds[i % 3]} 10.0.0.{i % 250}" for i in range(900)]
    lines[700], lines[705] = "10:00:00 kernel panic", "10:00:05 certificate expired"
    assert sorted(tamis.outliers({"text": lines}).rows["tamis_row"].to_pylist()[:2]) == [700, 705]
    assert [alert["tamis_row"] for alert in tamis.watch({"text": lines})] == [700, 705]


def test_rare_log_line_stops_alerting_also_after_a_restart():
    kinds = "connection accepted from", "request served for", "session closed by"
    lines = [f"10:00:{i % 60:02} {kinds[i % 3]} 10.0.0.{i % 250}" for i in range(1500)]
    lines[500::150] = ["10:00:00 backup started"] * 7
    parts = {"text": lines[:700]}, {"text": lines[700:]}
    alerts = [alert for part in parts for alert in tamis.watch(part, state="log.tamis")]
    assert [alert["tamis_row"] for alert in alerts] == [500, 650, 800]
