"""psKC as a scikit-learn clusterer."""

from typing import Any, Self

from sklearn.base import ClusterMixin

from tamis.clustering.pskc import find_clusters
from tamis.compute import Ints
from tamis.estimators.base import Estimator


class PSKC(ClusterMixin, Estimator):
    """Point-set kernel clustering: any number of clusters of any shape, and noise.

    A long table is clustered on a sample, and its other rows are assigned.

    Parameters
    ----------
    psi : int or None, default=None
        Number of spheres in each partitioning. None chooses it from the data.
    tau : float or None, default=None
        Similarity at which a cluster stops growing, in (0, 1). None chooses it from the data.
    t : int, default=100
        Number of partitionings.
    rho : float, default=0.1
        Fraction by which the similarity threshold decreases in each round.
    random_state : int, Generator, RandomState or None, default=None
        Seed of all random choices. An int gives reproducible results.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster of each row. 0 is the largest cluster, and -1 is noise.
    n_clusters_ : int
        Number of clusters.
    psi_ : int
        The `psi` that was used.
    tau_ : float
        The `tau` that was used.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of str
        Names of the input columns, if `X` had names.

    Notes
    -----
    US patent 11,709,917 bears the method's name, and its scope has not been assessed.
    """

    def __init__(
        self,
        psi: int | None = None,
        tau: float | None = None,
        t: int = 100,
        rho: float = 0.1,
        random_state: Any = None,
    ) -> None:
        self.psi = psi
        self.tau = tau
        self.t = t
        self.rho = rho
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster all rows of `X`.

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
            X = self._check_rows(X, reset=True)
            self._clusters = clusters = find_clusters(
                X, self.psi, self.tau, self.t, self.rho, self._get_seed()
            )
        self.labels_, self.psi_, self.tau_ = clusters.labels, clusters.psi, clusters.tau
        self.n_clusters_ = int(clusters.labels.max()) + 1
        return self

    def predict(self, X: Any) -> Ints:
        """Return the label of each row's nearest clustered row, or -1 if they share no cell.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        if "_clusters" not in vars(self):
            raise self._create_not_ready_error()
        return self._clusters.assign(self._check_rows(X, reset=False))
