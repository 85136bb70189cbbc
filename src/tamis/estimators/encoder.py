"""The commands' encoding of a table, as a scikit-learn transformer."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from tamis.compute import Floats
from tamis.errors import InputError
from tamis.estimators.base import Estimator
from tamis.features.config import FeatureConfig
from tamis.features.encoder import FittedEncoder, fit_encoder
from tamis.features.statistics import TableStatistics
from tamis.features.text.embedder import TextEmbedder
from tamis.io.arrays import expand_arrays
from tamis.io.batch import RecordBatch
from tamis.io.blocks import iterate_blocks
from tamis.io.sources import open_source
from tamis.io.sparse import is_sparse_vector
from tamis.options import ColumnNames


class TableEncoder(TransformerMixin, Estimator):
    """Encode a DataFrame, or any source that the commands read, as finite numeric rows.

    Numbers and dates become robust standard scores, and each label of a category a unit vector.
    Identifiers are excluded, and so is free text unless `text` names it. An array is treated as a
    table of numeric columns, and a sparse matrix of more than 4,096 columns is projected to 1,024
    features.

    Parameters
    ----------
    columns : str or iterable of str, optional
        The columns to encode, even if they look like identifiers or free text. A string may be a
        comma-separated list. By default, the role of each column is inferred.
    ignore : str or iterable of str, optional
        The columns to exclude.
    scale : {"auto", "standard", "none"}, default="auto"
        "auto" compresses extreme values and heavy tails, and keeps their order. "standard" uses the
        plain mean and standard deviation. "none" keeps the units, and subtracts the median.
    random_state : int, Generator, RandomState or None, default=0
        The seed of the row sample from which the scales are estimated.
    text : str or iterable of str, optional
        The columns to embed. This needs the extra `text`.
    model : str, path-like or object, optional
        The hub name or directory of a model2vec model, or any object with `encode`.

    Attributes
    ----------
    encoding_ : FittedEncoder
        The fitted encoder. `encoding_.roles` has the role of each column.
    treatments_ : dict of str to str
        A short description of the treatment of each column.
    feature_names_in_ : ndarray of str
        The names of the input columns.
    n_features_in_ : int
        The number of input columns.

    Examples
    --------
    >>> import pyarrow as pa, tamis
    >>> table = pa.table({"size": [1.0, 3.0, 1.0, 3.0], "color": ["red", "red", "blue", "blue"]})
    >>> encoder = tamis.TableEncoder().fit(table)
    >>> encoder.get_feature_names_out().tolist()
    ['size', 'color=blue', 'color=red']
    >>> encoder.transform(table)[0].tolist()
    [-1.0, 0.0, 1.0]
    """

    def __init__(
        self,
        columns: ColumnNames = None,
        ignore: ColumnNames = None,
        scale: str = "auto",
        random_state: Any = 0,
        text: ColumnNames = None,
        model: Any = None,
    ) -> None:
        self.columns = columns
        self.ignore = ignore
        self.scale = scale
        self.random_state = random_state
        self.text = text
        self.model = model

    def fit(self, X: Any, y: Any = None) -> Self:
        """Infer the role and the scale of each column, in one pass.

        Parameters
        ----------
        X : DataFrame, array, path or other source
            The rows.
        y : ignored

        Returns
        -------
        self : TableEncoder
        """
        config = FeatureConfig.parse(self.columns, self.ignore, self.scale)
        statistics = TableStatistics(config, self._get_seed())
        embedder = TextEmbedder(self.text, self.model) if self.text is not None else None
        for block in iterate_blocks(_read_typed_batches(X)):
            if embedder and embedder.requested:
                embedder.select_columns(block.typed, config, False)
                block = embedder.embed_rows(block)
            statistics.update(block, statistics.row_count + np.arange(len(block)))
        if not statistics.row_count:
            raise InputError("there are no rows to learn from")
        (encoder := fit_encoder(statistics)).validate()
        self.encoding_, self.treatments_ = encoder, encoder.describe_columns()
        self.feature_names_in_ = np.array(list(self.treatments_), object)
        self.n_features_in_, self._embedder = len(self.treatments_), embedder
        return self

    def transform(self, X: Any) -> Floats:
        """Encode rows.

        Parameters
        ----------
        X : DataFrame, array, path or other source
            The rows. Columns are matched by name, and an unknown label counts as missing.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        encoder: FittedEncoder = self._get_fitted_attribute("encoding_")
        parts = []
        for batch in _read_typed_batches(X):
            table = encoder.align_columns(batch.typed)
            if embedder := vars(self).get("_embedder"):  # Older pickles lack it.
                table = embedder.embed_table(table)
            parts.append(encoder.encode(table)[0])
            for column_encoder, features in encoder.iterate_feature_slices():
                column_encoder.add_overflow(table, parts[-1][:, features])
        return np.vstack([np.empty((0, len(encoder.feature_names)), np.float32), *parts])

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the name of each encoded feature.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        ndarray of str
        """
        return np.array(self._get_fitted_attribute("encoding_").feature_names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _read_typed_batches(source: Any) -> Iterator[RecordBatch]:
    """Yield the typed values, with a dense array expanded so that each column is scaled."""
    for batch in open_source(source).read_batches():
        is_sparse = is_sparse_vector(batch.typed.schema.field(0).type)
        yield RecordBatch.from_table(batch.typed if is_sparse else expand_arrays(batch.typed))
