"""Plain NumPy ways of doing what Tamis does, as a person would write them."""

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform


def numpy_greedy(X, k, h):
    """Vectorised greedy for 1/2 log det(I + K) with a Gaussian kernel: the picks and the value."""
    norms, width = np.einsum("ij,ij->i", X, X), X.dtype.type(2 * h * h)

    def similarities(pick):
        return np.exp((2 * (X @ X[pick]) - norms - norms[pick]) / width)

    return _greedy(similarities, np.ones(len(X), X.dtype), k)


def greedy_by_kernel(X, k, gram, diagonal):
    """The same picks for any kernel, given as a function of two sets of rows."""
    return _greedy(lambda pick: gram(X, X[[pick]])[:, 0], diagonal.astype(X.dtype), k)[0]


def _greedy(similarities, left, k):
    factor, picks, value = np.empty((k, len(left)), left.dtype), [], 0.0
    for step in range(k):
        pick = int(left.argmax())
        pivot = np.sqrt(1 + left[pick])
        factor[step] = (similarities(pick) - factor[:step, pick] @ factor[:step]) / pivot
        left -= factor[step] ** 2
        left[pick] = -np.inf
        picks.append(pick)
        value += float(np.log(pivot))
    return np.array(picks), value


def nearest_distances(X, centres, squared=False):
    """Each row's Euclidean distance to its nearest centre."""
    parts = (cdist(X[i : i + 8192], centres, "sqeuclidean").min(1) for i in range(0, len(X), 8192))
    squares = np.concatenate(list(parts))
    return squares if squared else np.sqrt(squares)


def kmeans_rows(X, k, seed=0):
    """The rows nearest to the centres of scikit-learn's KMeans."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import pairwise_distances_argmin

    centres = KMeans(k, random_state=seed).fit(X).cluster_centers_
    return X[pairwise_distances_argmin(centres, X)]


def fasterpam_rows(X, k, seed=0, size=5000):
    """The medoids that FasterPAM finds in a random sample."""
    import kmedoids

    sample = X[np.random.default_rng(seed).permutation(len(X))[:size]]
    distances = squareform(pdist(sample).astype(np.float32))
    return sample[kmedoids.fasterpam(distances, k, random_state=seed, n_cpu=1).medoids]
