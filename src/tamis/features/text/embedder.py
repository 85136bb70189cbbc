"""The stage that appends an embedding column for each text column, and records its model."""

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tamis.compute import Floats
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.errors import InputError
from tamis.features.config import FeatureConfig, find_columns, parse_names
from tamis.features.text.embedding import StaticTextModel, TextModel, load_text_model
from tamis.features.text.masking import mask_log_fields
from tamis.features.text.selection import infer_text_columns
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow
from tamis.io.embedding_columns import get_embedding_name
from tamis.io.values import is_quantity
from tamis.options import ColumnNames
from tamis.serialization import State, StateReader, create_state

TEXT_EMBEDDED = DiagnosticType("text_embedded", "Embedded {names:list} with {model}{cause}.")


class TextEmbedder:
    """Embeds the columns that `text` names or `select_columns` infers. The model loads on demand.

    Attributes
    ----------
    requested : tuple of str
        The columns as the user named them.
    columns : list of str
        The embedded columns. It is empty until `select_columns` has found any.
    """

    def __init__(self, text: ColumnNames = None, model: Any = None) -> None:
        self.requested = parse_names(text)
        self.columns: list[str] = []
        self._is_inferred = not self.requested
        is_name = model is None or isinstance(model, str | os.PathLike)
        self._given_model = model if is_name else load_text_model(model)
        self._model: TextModel | None = None
        self._stored_model: tuple[str, str] | None = None  # The name and the fingerprint.

    @property
    def model_name(self) -> str:
        """The name of the model. A restored embedder knows it without loading the model."""
        return self._stored_model[0] if self._stored_model else self.load_model().name

    def load_model(self) -> TextModel:
        """Return the given model, or else the stored or the default one."""
        if self._model is None:
            source = self._given_model
            if source is None and self._stored_model:
                source = self._stored_model[0]
                if source.startswith("<"):
                    raise InputError(f"the state was made with the object {source}; pass model=")
            model = load_text_model(source)
            if self._stored_model:
                _check_model(self._stored_model, (model.name, model.fingerprint), _RUN_DIFFERS)
            self._model = model
        return self._model

    def select_columns(self, typed: pa.Table, config: FeatureConfig, is_complete: bool) -> None:
        """Set `columns`, given the first rows of a source or, if `is_complete`, all of them."""
        if not self.requested:
            self.columns = infer_text_columns(typed, config, is_complete)
            return
        names = list(dict.fromkeys(find_columns(self.requested, typed.column_names, "text")))
        for name in names:
            if is_quantity(dtype := typed[name].type) or pa.types.is_fixed_size_list(dtype):
                raise InputError(f"column {name!r}, named in text, holds {dtype} and not text")
        self.columns = names

    def set_columns(self, names: list[str]) -> None:
        """Embed `names`, which are not inferred."""
        self.columns, self._is_inferred = names, False

    def embed_rows(self, rows: RecordBatch) -> RecordBatch:
        """Return `rows` with the embedding columns that they lack. An empty text gets a null."""
        for name in self.columns:
            names = rows.typed.column_names
            if get_embedding_name(name) not in names:
                (source_name,) = find_columns([name], names, "text")
                model, values = self.load_model(), rows.typed[source_name]
                # The strings for a Python object can be paths of images.
                is_static = isinstance(model, StaticTextModel)
                vectors = model.embed(mask_log_fields(values) if is_static else values)
                rows = rows.append_derived_column(get_embedding_name(name), _to_column(vectors))
        return rows

    def embed_table(self, typed: pa.Table) -> pa.Table:
        """Return `embed_rows` of a typed table."""
        return self.embed_rows(RecordBatch.from_table(typed)).typed

    def adopt_options(self, run: "TextEmbedder", names: Iterable[str]) -> None:
        """Use the options of a later `run` on a table of columns `names`, or refuse them."""
        if run.requested and (names := list(names)):
            _check_columns(self.columns, find_columns(run.requested, names, "text"), _RUN_DIFFERS)
        elif run.requested:
            self.requested, self._is_inferred = run.requested, False
        if run._given_model is not None:
            if self.columns:
                self._stored_model = self._get_model_identity()
            self._given_model, self._model = run._given_model, None
            if self.columns:
                self.load_model()

    def adopt_model(self, stored: "TextEmbedder") -> None:
        """Use the model of a state's embedder, or refuse it if this one has another."""
        identity = stored._get_model_identity()
        if self._given_model is not None or self._stored_model:
            _check_model(identity, self._get_model_identity(), _RUN_DIFFERS)
        self._stored_model, self._model = identity, self._model or stored._model

    def check_mergeable(self, other: "TextEmbedder", problem: str) -> None:
        """Raise an error that starts with `problem` if the columns or the models differ."""
        _check_columns(self.columns, other.columns, problem)
        if self.columns and not (self._model and self._model is other._model):
            _check_model(self._get_model_identity(), other._get_model_identity(), problem)

    def get_diagnostics(self) -> list[Diagnostic]:
        """Report the embedded columns, if there are any."""
        if not self.columns:
            return []
        cause = ", as there is nothing else to compare" if self._is_inferred else ""
        return [TEXT_EMBEDDED(names=self.columns, model=self.model_name, cause=cause)]

    def to_state(self) -> State:
        """Return the state of an embedder that has `columns`."""
        name, fingerprint = self._get_model_identity()
        return create_state(
            "text_embedder",
            1,
            columns=self.columns,
            is_inferred=self._is_inferred,
            model=name,
            fingerprint=fingerprint,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Restore and validate the result of `to_state`."""
        reader.check_type("text_embedder")
        restored = cls()
        restored.columns = reader.get_list("columns", str)
        restored._is_inferred = reader.get_bool("is_inferred")
        restored._stored_model = reader.get_string("model"), reader.get_string("fingerprint")
        return restored

    def _get_model_identity(self) -> tuple[str, str]:
        return self._stored_model or (self.load_model().name, self.load_model().fingerprint)


_RUN_DIFFERS = "the state and this run differ in"


def _check_columns(first: list[str], second: list[str], problem: str) -> None:
    if {*first} != {*second}:
        raise InputError(f"{problem} text: {first!r} and {second!r}")


def _check_model(first: tuple[str, str], second: tuple[str, str], problem: str) -> None:
    if first[1] != second[1]:
        raise InputError(f"{problem} model: {first[0]} ({first[1]}) and {second[0]} ({second[1]})")


def _to_column(vectors: Floats) -> pa.Array:
    """Return a column of the rows of `vectors` without copying, with a null for each zero row."""
    row_count, width = vectors.shape
    if not width:
        return pa.nulls(row_count)
    is_valid = vectors[:, 0] != 0
    is_valid[~is_valid] = vectors[~is_valid].any(axis=1)
    validity = None if is_valid.all() else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    dtype, values = pa.list_(pa.float32(), width), to_arrow(vectors.ravel())
    return pa.Array.from_buffers(dtype, row_count, [validity], children=[values])
