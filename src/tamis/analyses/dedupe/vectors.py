"""The unit vectors of rows: embeddings of text, vector columns, or encoded table rows."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.analyses.dedupe.fingerprints import get_texts
from tamis.analyses.dedupe.inputs import BlockReader
from tamis.compute import Floats, Ints
from tamis.features.config import FeatureConfig
from tamis.features.encoder import FittedEncoder, fit_encoder
from tamis.features.statistics import TableStatistics
from tamis.features.text.embedding import StaticTextModel, load_text_model
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow, to_float_array, to_string_array
from tamis.io.schema import get_vector_width
from tamis.io.sparse import is_sparse_vector, to_csr_matrix
from tamis.io.values import get_vectors

Vectorizer = Callable[[RecordBatch], Floats]
"""Returns a unit float32 row for each row, or zeros if the row has no direction."""


def normalize_rows(X: Floats) -> Floats:
    """Return the rows with unit length as float32. Those that are not finite become zeros."""
    with np.errstate(invalid="ignore", divide="ignore"):
        X = X / np.abs(X).max(axis=1, keepdims=True)  # The squares cannot overflow after this.
        X /= np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
    X[np.isnan(X[:, 0])] = 0
    return X.astype(np.float32, copy=False)


def create_text_vectorizer(names: list[str], model: Any) -> Vectorizer:
    """Return the embeddings of the columns `names`. Several give the mean of their similarities."""
    text_model = load_text_model(model)

    def embed_column(rows: RecordBatch, name: str) -> Floats:
        if not isinstance(text_model, StaticTextModel):  # It may take other values, such as images.
            return text_model.embed(get_model_inputs(rows, name))
        X = text_model.embed(texts := get_texts(rows, name))
        X[_find_unknown_texts(texts, text_model)] = 0
        return X

    return lambda rows: _join_parts([embed_column(rows, name) for name in names])


def get_model_inputs(rows: RecordBatch, name: str) -> pa.ChunkedArray:
    """Return a column as text, unless it holds bytes or nested values."""
    dtype = rows.typed[name].type
    is_object = pa.types.is_nested(dtype) or dtype in (pa.binary(), pa.large_binary())
    return rows.typed[name] if is_object else get_texts(rows, name)


def _find_unknown_texts(texts: pa.ChunkedArray, model: StaticTextModel) -> Ints:
    """Return the offsets of the texts in which at least half the letters and symbols are unknown.

    The model drops unknown tokens, so the punctuation that remains would make such texts match.
    """
    offsets = np.flatnonzero(to_float_array(pc.string_is_ascii(texts)) == 0)
    contents = pc.replace_substring_regex(texts.take(to_arrow(offsets)), r"[^\pL\pN\pS]+", "")
    characters = sorted(set().union(*contents.to_pylist()))
    is_known = model.embed(to_string_array(characters)).any(axis=1)
    if is_known.all():
        return offsets[:0]
    pattern = "".join(f"\\x{{{ord(c):x}}}" for c in compress(characters, np.ravel(~is_known)))
    counts = to_float_array(pc.count_substring_regex(contents, f"[{pattern}]"))
    return offsets[2 * counts >= to_float_array(pc.utf8_length(contents))]


def create_column_vectorizer(names: list[str], sample: RecordBatch) -> Vectorizer:
    """Return the directions of the vector columns `names`."""
    widths = {name: get_vector_width(sample.typed[name].type) or 1 for name in names}

    def read_matrix(rows: RecordBatch, name: str) -> Floats:
        if is_sparse_vector((column := rows.typed[name]).type):
            return to_csr_matrix(column).toarray()
        return get_vectors(column, widths[name])

    return lambda rows: _join_parts([normalize_rows(read_matrix(rows, name)) for name in names])


def create_encoder_vectorizer(encoder: FittedEncoder) -> Vectorizer:
    """Return the directions of the encoded rows."""

    def encode_rows(rows: RecordBatch) -> Floats:
        X, is_usable = encoder.encode(rows.typed)
        return normalize_rows(X * is_usable[:, None])

    return encode_rows


def fit_table_encoder(
    reader: BlockReader, names: list[str], is_requested: bool, seed: int
) -> FittedEncoder:
    """Fit an encoder to the columns `names`. If `is_requested`, none is excluded for its role."""
    statistics = TableStatistics(FeatureConfig(tuple(names) if is_requested else ()), seed)
    for start, rows in reader.read_blocks():
        selected = RecordBatch.from_table(rows.typed.select(names))
        statistics.update(selected, start + np.arange(len(rows)))
    encoder = fit_encoder(statistics)
    encoder.validate()
    return encoder


def _join_parts(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else normalize_rows(np.hstack(parts))
