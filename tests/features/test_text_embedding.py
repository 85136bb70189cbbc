"""Loading embedding models, and their vectors."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from model2vec import StaticModel

import tamis
from tamis.features.text.embedding import DEFAULT_MODEL, load_text_model
from tests.text_fixtures import CountingModel, create_sentences, load_default_model


def test_embed_equals_model2vec():
    model = load_default_model()
    texts = [*create_sentences(50) * 2, "é 漢字 🙂", "card " * 600 + "soup " * 9000, "", " "]
    expected = StaticModel.from_pretrained(DEFAULT_MODEL).encode([*texts, ""])
    vectors = model.embed(pa.chunked_array([texts[:7], [*texts[7:], None]]))
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, expected, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1] * 102 + [0] * 3, atol=1e-5)


def test_model_is_downloaded_once_with_a_message(tmp_path):
    model = load_default_model()
    code = "from tamis.features.text.embedding import *; print(load_text_model().fingerprint)"
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path)}
    options = {"capture_output": True, "text": True}
    first = subprocess.run([sys.executable, "-c", code], env=environment, **options)
    if "LocalEntryNotFound" in first.stderr:
        pytest.skip("the model hub is unreachable")
    assert f"Downloading the text model {DEFAULT_MODEL}" in first.stderr
    assert first.stdout.strip() == model.fingerprint, first.stderr
    code += "; import sys; assert not {'httpx', 'requests', 'torch', 'pandas'} & {*sys.modules}"
    environment["HF_HUB_OFFLINE"] = "1"
    second = subprocess.run([sys.executable, "-c", code], env=environment, **options)
    assert (second.returncode, second.stdout, second.stderr) == (0, first.stdout, "")


def test_object_model_gets_distinct_nonempty_values_unchanged():
    class ImageModel:
        def encode(self, values):
            assert values == [b"\x00\x01", b"\xff"]
            return [[3, 4], [0, 2]]

    vectors = load_text_model(ImageModel()).embed(pa.array([b"\x00\x01", None, b"\xff", b"\xff"]))
    np.testing.assert_allclose(vectors, [[0.6, 0.8], [0, 0], [0, 1], [0, 1]])


def test_fingerprint_distinguishes_objects_of_one_class():
    fingerprints = [load_text_model(CountingModel(salt)).fingerprint for salt in (0, 0, 1)]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_invalid_models_are_refused(tmp_path):
    (tmp_path / "pytorch_model.bin").write_bytes(b"")
    for model, message in (tmp_path, "lacks model.safetensors"), ("a b", "neither"), (3, "encode"):
        with pytest.raises(tamis.InputError, match=message):
            load_text_model(model)
    for name in "config.json", "tokenizer.json", "model.safetensors":
        (tmp_path / name).write_text("{")
    with pytest.raises(tamis.InputError, match="not a model2vec model"):
        load_text_model(tmp_path)


def test_missing_extra_is_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "model2vec_rs", None)
    with pytest.raises(tamis.InputError, match=r"^[^\n]*pip install 'tamis\[text\]'$"):
        tamis.summarize(create_sentences(30), 2)


def test_table_encoder_embeds_named_columns():
    table, model = pa.table({"note": create_sentences(40)}), CountingModel()
    encoder = tamis.TableEncoder(text="note", model=model).fit(table)
    assert encoder.feature_names_in_.tolist() == ["note"]
    np.testing.assert_allclose(encoder.transform(table), load_text_model(model).embed(table[0]))
