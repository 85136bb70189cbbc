"""The `Greedy` and `SieveStreaming` estimators."""

from typing import Any, Self

from tamis.errors import warn_if_fewer
from tamis.estimators.base import Estimator, SelectionMixin, SketchEstimator
from tamis.selection.greedy import greedy
from tamis.selection.loading import load_objective
from tamis.selection.logdet import LogDet
from tamis.selection.objective import Objective, as_objective
from tamis.selection.sieve_sketch import SelectionResult, SieveSketch
from tamis.serialization import StateReader
from tamis.sketches import Reservoir
from tamis.validation import check_count

GROUND_ROWS = 10_000


class _Maximizer(SelectionMixin):
    """What both estimators read from their `Outcome`."""

    k: int
    objective: Any

    @property
    def value_(self) -> float:
        """The objective's value for `rows_`."""
        return self._result.value

    @property
    def n_queries_(self) -> int:
        """How many gains were asked of the objective."""
        return self._result.n_queries

    @property
    def objective_(self) -> Objective:
        """The objective, with any automatic bandwidth filled in."""
        return self._result.objective

    def _get_objective(self) -> Objective:
        return LogDet() if self.objective is None else as_objective(self.objective)


class Greedy(_Maximizer, Estimator):
    """Select `k` rows of in-memory data, each time the one with the largest marginal gain.

    The result reaches 1 - 1/e of the optimal value.

    Parameters
    ----------
    k : int, default=20
        Number of rows to select.
    objective : Objective, callable or None, default=None
        A monotone submodular objective, or a function of the selected rows. None is `LogDet()`.
    lazy : bool, default=True
        Whether to skip gains that cannot be the largest. The result is the same.
    random_state : int, Generator, RandomState or None, default=None
        Seed of the sample that `Exemplar` takes of large data.

    Attributes
    ----------
    rows_ : ndarray of shape (n_selected, n_features)
        The selected rows.
    indices_ : ndarray of shape (n_selected,)
        Their indices in the stream, from 0.
    value_ : float
        Value of the objective for `rows_`.
    n_queries_ : int
        Number of marginal gains evaluated.
    objective_ : Objective
        The objective, with any automatic bandwidth resolved.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    def __init__(
        self, k: int = 20, objective: Any = None, lazy: bool = True, *, random_state: Any = None
    ) -> None:
        self.k = k
        self.objective = objective
        self.lazy = lazy
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Select rows of `X`.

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
        k, objective, seed = check_count("k", self.k), self._get_objective(), self._get_seed()
        with self._unchanged_on_error():
            X = ground = self._check_rows(X, reset=True)
            objective.check(X)
            objective = objective.resolved(X)
            if 0 < (size := objective.ground_size(GROUND_ROWS)) < len(X):
                ground = Reservoir(int(size), seed).update(X).result().values
            picks = greedy(objective, X, k, bool(self.lazy), ground)
        rows = X[picks.indices]
        self._outcome = SelectionResult(
            rows, picks.indices, picks.value, objective, picks.n_queries
        )
        warn_if_fewer(len(rows), k)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_outcome" in vars(self)

    @property
    def _result(self) -> SelectionResult:
        if not self.__sklearn_is_fitted__():
            raise self._create_not_ready_error()
        return self._outcome


class SieveStreaming(_Maximizer, SketchEstimator):
    """Select up to `k` rows of a stream in one pass, reaching 1/2 - `epsilon` of the optimum.

    Parameters
    ----------
    k : int, default=20
        Maximum number of rows to select.
    objective : Objective, callable or None, default=None
        A monotone submodular objective, or a function of the selected rows. None is `LogDet()`.
    epsilon : float, default=0.1
        Relative spacing of the sieves' thresholds. A smaller value runs more sieves.
    interval : {"auto", "original", "tight"}, default="auto"
        Which sieves run: "original" runs all, "auto" omits those that cannot change the result, and
        "tight" runs the fewest that keep the guarantee.
    top_up : bool, default=True
        Whether sieves with fewer than `k` rows are filled from a sample of the stream.
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    rows_ : ndarray of shape (n_selected, n_features)
        The selected rows.
    indices_ : ndarray of shape (n_selected,)
        Their indices in the stream, from 0.
    value_ : float
        Value of the objective for `rows_`.
    n_queries_ : int
        Number of marginal gains evaluated.
    objective_ : Objective
        The objective, with any automatic bandwidth resolved.
    n_sieves_ : int
        Number of running sieves.
    n_samples_seen_ : int
        Number of rows given so far.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    state_type = "sieve_streaming"

    def __init__(
        self,
        k: int = 20,
        objective: Any = None,
        epsilon: float = 0.1,
        interval: str = "auto",
        top_up: bool = True,
        *,
        random_state: Any = None,
    ) -> None:
        self.k = k
        self.objective = objective
        self.epsilon = epsilon
        self.interval = interval
        self.top_up = top_up
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Discard the current sketch and sieve `X`, after a first pass for bandwidth and reservoir.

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
            sketch = self._create_sketch()
            X = self._check_rows(X, reset=True)
            self._set_sketch(sketch.preview(X).update(X))
            _ = self._result  # so that a faulty objective fails here
        return self

    @property
    def n_sieves_(self) -> int:
        """How many sieves are running."""
        return self._result.n_sieves

    def _create_sketch(self) -> SieveSketch:
        settings = self.k, self.epsilon, self.interval, bool(self.top_up)
        return SieveSketch(self._get_objective(), *settings, seed=self._get_seed())

    def _load_sketch(self, reader: StateReader) -> SieveSketch:
        return SieveSketch.from_state(reader)

    @classmethod
    def _load_parameter(cls, reader: StateReader, name: str) -> Any:
        if name == "objective" and not reader.is_null(name):
            return load_objective(reader.get_child(name))
        return super()._load_parameter(reader, name)

    def _compute_result(self) -> SelectionResult:
        outcome = self._sketch.result()
        if self._sketch.top_up:
            warn_if_fewer(len(outcome.positions), self.k)
        return outcome
