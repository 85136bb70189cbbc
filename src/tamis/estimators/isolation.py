"""The `IsolationKernel` transformer."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from tamis.compute import Floats, Ints, as_readonly, as_weights, jit, map_chunks
from tamis.estimators.base import Estimator
from tamis.estimators.state import (
    encode_features,
    encode_parameter,
    load_features,
    load_scalar_parameter,
)
from tamis.kernels import Kernel, load_kernel
from tamis.kernels.base import get_state_type
from tamis.kernels.isolation import Cells, MeanMap, UnfittedIsolationKernel, draw_cells
from tamis.kernels.isolation.cells import MAX_PSI
from tamis.serialization import State, StateReader, create_state


class IsolationKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A data-dependent kernel: the fraction of random partitionings that put two rows in one cell.

    Cells are small where the data is dense. As the `kernel` of a summary, an unfitted instance
    draws its cells from the summarized data.

    Parameters
    ----------
    partition : {"voronoi", "sphere", "box"}, default="voronoi"
        Shape of the cells.
    psi : int, default=16
        Number of sampled rows, and so of cells, in each partitioning.
    t : int, default=200
        Number of partitionings.
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    cells_ : Kernel
        The fitted partitionings.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    state_type = "isolation_kernel"

    def __init__(
        self, partition: str = "voronoi", psi: int = 16, t: int = 200, random_state: Any = None
    ) -> None:
        self.partition = partition
        self.psi = psi
        self.t = t
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the cells from `X`. With fewer than `psi` rows, each sample takes them all.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.
        y : None
            Ignored. It exists for the scikit-learn API.

        Returns
        -------
        self : object
        """
        with self._unchanged_on_error():
            X, rng = self._check_rows(X, reset=True), np.random.default_rng(self._get_seed())
            self.cells_: Cells = draw_cells(X, self.partition, self.psi, self.t, rng)
            self._n_features_out = self.t * self.psi
        return self

    def codes(self, X: Any) -> Ints:
        """Return each row's cell in each partitioning.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.

        Returns
        -------
        ndarray of int16, of shape (n_samples, t)
            -1 means outside all spheres.
        """
        return self._get_fitted_attribute("cells_").codes(self._check_rows(X, reset=False))

    def transform(self, X: Any) -> sparse.csr_matrix:
        """Return the feature map of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.

        Returns
        -------
        csr_matrix of shape (n_samples, t * psi)
            A 1 in column `i * psi + cell` for each partitioning i.
        """
        codes, width = self.codes(X), self._n_features_out
        index = np.int32 if codes.size < 2**31 else np.int64
        starts = np.arange(len(codes) + 1, dtype=index) * codes.shape[1]
        if self.cells_.constant_diagonal is None:
            np.cumsum(np.count_nonzero(codes >= 0, axis=1), out=starts[1:])
        columns, ones = np.empty(starts[-1], index), np.empty(starts[-1])

        def fill_chunk(rows: slice) -> None:
            _fill_sparse_rows(
                as_readonly(codes[rows]), width // codes.shape[1], starts[rows.start], columns, ones
            )

        map_chunks(fill_chunk, len(codes), 4096)
        return sparse.csr_matrix((ones, columns, starts), (len(codes), width))

    def __call__(self, X: Any, Y: Any = None) -> Floats:
        """Return the Gram matrix: the fraction of partitionings with both rows in one cell.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.
        Y : array-like of shape (n_other, n_features) or None, default=None
            None uses `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_other)
        """
        cells, X = self._get_fitted_attribute("cells_"), self._check_rows(X, reset=False)
        return cells.gram(X, X if Y is None else self._check_rows(Y, reset=False))

    similarity = __call__

    def mean_map(self, X: Any, sample_weight: Any = None) -> MeanMap:
        """Return a set of rows as one vector.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Non-negative weight of each row.

        Returns
        -------
        MeanMap
            Mean maps add, subtract, and decay by multiplication.
        """
        cells, X = self._get_fitted_attribute("cells_"), self._check_rows(X, reset=False)
        return MeanMap.from_rows(cells, X, as_weights(sample_weight, len(X)))

    def point_set_similarity(self, X: Any, A: Any) -> Floats:
        """Return each row's mean similarity to the set `A`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.
        A : array-like of shape (n_members, n_features) or MeanMap
            A set of rows, or its mean map under this kernel.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        mean = self._as_map(A).mean
        return self.cells_.look_up(self._check_rows(X, reset=False), mean)

    def set_similarity(self, A: Any, B: Any, normalize: bool = False) -> float:
        """Return the mean similarity between two sets.

        Parameters
        ----------
        A, B : array-like of shape (n_members, n_features) or MeanMap
            A set of rows, or its mean map under this kernel.
        normalize : bool, default=False
            Whether to return the cosine of the two mean maps instead.

        Returns
        -------
        float
        """
        return self._as_map(A).similarity(self._as_map(B), normalize)

    def as_kernel(self) -> Kernel:
        """Return the kernel that summaries use.

        Returns
        -------
        Kernel
            The fitted cells, or before `fit` a kernel that draws them when it sees data.
        """
        if "cells_" in vars(self):
            return self.cells_
        return UnfittedIsolationKernel(self.partition, self.psi, self.t, self._get_seed())

    def to_state(self) -> State:
        """Return the parameters and the fitted cells, for the state of a `Summarizer`."""
        parameters = self.get_params(deep=False).items()
        return create_state(
            get_state_type(self),
            1,
            parameters={name: encode_parameter(name, value) for name, value in parameters},
            **encode_features(self),
            cells=self.cells_.to_state() if "cells_" in vars(self) else None,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Create the transformer that `to_state` described, and validate that state."""
        reader.check_type(cls.state_type)
        parameters = reader.get_child("parameters")
        model = cls(
            **{name: load_scalar_parameter(parameters, name) for name in cls._get_param_names()}
        )
        if not reader.is_null("cells"):
            load_features(reader, model)
            cells: Any = load_kernel(reader.get_child("cells"))
            has_width = isinstance(cells, Cells) and cells.n_columns == model.n_features_in_
            reader.require(has_width, "cells", f"does not partition {model.n_features_in_} columns")
            model.cells_ = cells
            model._n_features_out = cells.t * parameters.get_int("psi", cells.psi, MAX_PSI)
        return model

    def _as_map(self, rows: Any) -> MeanMap:
        if not isinstance(rows, MeanMap):
            return self.mean_map(rows)
        rows.check_cells(self._get_fitted_attribute("cells_"))
        return rows


@jit(_nrt=False)
def _fill_sparse_rows(codes: Ints, psi: int, start: int, columns: Ints, ones: Floats) -> None:
    entry_index = np.uintp(start)
    for row in range(codes.shape[0]):
        for i in range(codes.shape[1]):
            if codes[row, i] >= 0:
                columns[entry_index], ones[entry_index] = i * psi + codes[row, i], 1
                entry_index += np.uintp(1)
