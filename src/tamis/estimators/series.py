"""The detector of anomalous intervals in a time series."""

from typing import Any, Self

from sklearn.utils.validation import validate_data

from tamis.estimators.base import Estimator
from tamis.timeseries import METHODS, find_by_kernel, find_incidents
from tamis.timeseries.counters import convert_counters
from tamis.timeseries.steps import as_channels
from tamis.validation import check_choice


class SeriesDetector(Estimator):
    """Find spikes, shifts, odd shapes, stuck values and broken relations, in linear time.

    Parameters
    ----------
    window : int or "auto", default="auto"
        Length of a cycle in steps. "auto" finds the period, or a length that suits the series.
    method : {"default", "idk2", "s-idk2", "k-idk"}, default="default"
        Tamis's detector, or a published one. Only those use `psi`, `window_psi`, `t` and `k`.
    psi : int, default=8
        Number of spheres in each partitioning of the values.
    window_psi : int, default=4
        Number of spheres in each partitioning of the windows.
    t : int, default=100
        Number of partitionings.
    k : int, default=3
        Rank of the neighbor that "k-idk" compares a period with.
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    window_ : int
        The window that was used.
    anomaly_scores_ : ndarray of shape (n_steps,)
        Score of each step. Higher is more anomalous.
    threshold_ : float
        Score above which a step is anomalous.
    incidents_ : list of Incident
        Intervals that exceed `threshold_`, highest score first. Each has a `start`, an inclusive
        `end`, a `score`, a `channel`, a `peak` and a `kind`. The default method's kinds are
        "spike", "shape", "level", "roughness", "season", "shift", "stuck" and "relation".
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.
    """

    def __init__(
        self,
        window: int | str = "auto",
        method: str = "default",
        *,
        psi: int = 8,
        window_psi: int = 4,
        t: int = 100,
        k: int = 3,
        random_state: Any = None,
    ) -> None:
        self.window = window
        self.method = method
        self.psi = psi
        self.window_psi = window_psi
        self.t = t
        self.k = k
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score every step of `X`.

        Parameters
        ----------
        X : array-like of shape (n_steps,) or (n_steps, n_channels)
            The series. NaN marks a gap, which scores 0.
        y : None
            Ignored. It exists for the scikit-learn API.

        Returns
        -------
        self : object
        """
        values, seed = as_channels(X), self._get_seed()
        if check_choice("method", self.method, ("default", *METHODS)) == "default":
            findings = find_incidents(convert_counters(values).values, self.window, seed)
        else:
            settings = self.window, self.psi, self.window_psi, self.t, self.k
            findings = find_by_kernel(values, self.method, *settings, seed)
        validate_data(self, X if hasattr(X, "columns") else values, skip_check_array=True)
        self.anomaly_scores_, self.threshold_, self.incidents_, self.window_, _ = findings
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags
