"""Embedding models, which turn texts into unit vectors."""

import hashlib
import os
from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.compute import Floats
from tamis.errors import InputError
from tamis.features.text.model_files import compute_model_fingerprint, find_model_directory
from tamis.io.buffers import to_float_array, to_string_array
from tamis.io.extras import import_extra

DEFAULT_MODEL = "minishlab/potion-base-8M"

# The tokenizer reads 512 tokens of a text. Cutting it first bounds the size of the Python strings.
_MAX_TEXT_LENGTH = 1 << 14
_PROBE_TEXT = "The quick brown fox jumps over 13 lazy dogs."


class TextModel(ABC):
    """An immutable embedding model.

    Attributes
    ----------
    name : str
        The hub name, the absolute directory, or the class of a Python object.
    """

    name: str

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that differs between models whose vectors cannot be compared."""

    @abstractmethod
    def encode_values(self, values: pa.Array) -> Floats:
        """Return a unit or zero float32 row for each of `values`, which holds no null."""

    def embed(self, texts: pa.Array | pa.ChunkedArray) -> Floats:
        """Return a float32 unit row for each text, or zeros if it is missing or empty."""
        if isinstance(texts, pa.ChunkedArray):
            texts = texts.combine_chunks()
        if pa.types.is_dictionary(texts.type):
            texts = texts.dictionary_decode()
        if pa.types.is_nested(texts.type) or pa.types.is_null(texts.type):  # It has no hash.
            distinct = texts.filter(texts.is_valid())
            is_valid = to_float_array(texts.is_valid()) == 1
            indices = np.where(is_valid, is_valid.cumsum() - 1, -1)
        else:
            encoded = texts.dictionary_encode()
            distinct, indices = encoded.dictionary, encoded.indices
            if len(distinct) < len(texts):
                indices = np.fmax(to_float_array(indices), -1).astype(np.int64)
        vectors = self.encode_values(distinct)
        if len(distinct) == len(texts):
            return vectors
        if not texts.null_count:
            return vectors[indices]
        return np.vstack([vectors, np.zeros((1, vectors.shape[1]), np.float32)])[indices]


class StaticTextModel(TextModel):
    """A model2vec model: the mean of the tokens' vectors. Only its data files are read."""

    def __init__(self, name: str, directory: Path) -> None:
        self.name, self._directory = name, directory
        backend = import_extra("model2vec_rs", "text")
        try:
            self._model = backend.StaticModel.from_pretrained(directory.absolute(), normalize=True)
        except (ValueError, RuntimeError, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"model {name!r} is not a model2vec model: {reason}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return load_text_model, (self.name,)

    @cached_property
    def fingerprint(self) -> str:
        return compute_model_fingerprint(self._directory)

    def encode_values(self, values: pa.Array) -> Floats:
        if not len(values):
            return np.zeros((0, self._model.dim), np.float32)
        try:
            texts = values.cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(f"model {self.name!r} embeds text, not {values.type}") from None
        if pc.max(pc.binary_length(texts)).as_py() > _MAX_TEXT_LENGTH:
            texts = pc.utf8_slice_codeunits(texts, 0, _MAX_TEXT_LENGTH)
        return self._model.encode(texts.to_pylist())


class ObjectTextModel(TextModel):
    """Any object whose `encode` takes a list of values and returns a matrix."""

    def __init__(self, model: Any) -> None:
        self.name, self._model = f"<{type(model).__qualname__}>", model
        self._width = 0  # Unknown until `encode` has returned.

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the vector of one sentence or, if the model takes no text, of its class."""
        try:
            vector = self.encode_values(to_string_array([_PROBE_TEXT]))[0]
        except Exception:  # Any error of the user's model, such as a missing image file.
            return hashlib.sha256(self.name.encode()).hexdigest()[:16]
        # Few components and decimals make it improbable that other hardware rounds differently.
        rounded = np.r_[len(vector), vector[:32].round(3) + 0.0]
        return hashlib.sha256(rounded.tobytes()).hexdigest()[:16]

    def encode_values(self, values: pa.Array) -> Floats:
        items = values.to_pylist()
        is_used = np.array([not isinstance(i, str | bytes) or bool(i.strip()) for i in items], bool)
        if not is_used.any():
            return np.zeros((len(items), self._width), np.float32)
        used = [item for item, flag in zip(items, is_used, strict=True) if flag]
        matrix = np.array(self._model.encode(used), float)
        self._width = self._width or (matrix.shape[1] if matrix.ndim == 2 else 0)
        if matrix.shape != (len(used), self._width) or not self._width:
            raise InputError(
                f"model.encode returned shape {matrix.shape} for {len(used)} values; "
                "it must return one row of a fixed width for each"
            )
        norms = np.linalg.norm(matrix, axis=1, keepdims=True)
        is_valid = np.isfinite(norms) & (norms > 0)
        vectors = np.zeros((len(items), self._width), np.float32)
        vectors[is_used] = np.divide(matrix, norms, out=np.zeros_like(matrix), where=is_valid)
        return vectors


def load_text_model(model: str | os.PathLike[str] | object | None = None) -> TextModel:
    """Return the model for a hub name, a directory, an object with `encode`, or the default."""
    if isinstance(model, TextModel):
        return model
    if model is None or isinstance(model, str | os.PathLike):
        import_extra("model2vec_rs", "text")
        name = DEFAULT_MODEL if model is None else os.fspath(model)
        directory = find_model_directory(name)
        modified_times = tuple(path.stat().st_mtime_ns for path in sorted(directory.iterdir()))
        name = os.path.abspath(name) if os.path.isdir(name) else name
        return _load_static_model(name, directory.absolute(), modified_times)
    if not callable(getattr(model, "encode", None)) or isinstance(model, bytes):
        raise InputError(
            f"model must be a hub name, a directory or an object with encode, not {model!r}"
        )
    return ObjectTextModel(model)


@lru_cache(2)
def _load_static_model(name: str, directory: Path, modified_times: tuple[int, ...]) -> TextModel:
    """Load a model once. `modified_times` makes an edited directory a new cache key."""
    return StaticTextModel(name, directory)
