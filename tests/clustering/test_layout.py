"""The layout of the map: its gradient, and that it keeps neighbors together."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors

import tamis
from tamis.clustering.layout import compute_gradient
from tamis.render.map import Projection


def compute_divergence(points, neighbors):
    affinities = np.zeros((len(points), len(points)))
    np.add.at(affinities, (np.arange(len(points))[:, None], neighbors), 1)
    affinities = (affinities + affinities.T) / (2 * neighbors.size)
    similarities = 1 / (1 + np.square(points[:, None] - points).sum(axis=2))
    return -np.sum(affinities * np.log(similarities / (similarities.sum() - len(points))))


def test_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(30, 2))
    neighbors = (np.arange(30)[:, None] + rng.integers(1, 30, (30, 3))) % 30
    base = compute_divergence(points, neighbors)
    steps = 1e-6 * np.eye(60).reshape(60, 30, 2)
    expected = [(compute_divergence(points + step, neighbors) - base) / 1e-6 for step in steps]
    gradient = compute_gradient(np.ascontiguousarray(points.T, np.float32), neighbors, 1.0)
    np.testing.assert_allclose(4 * gradient.T.ravel(), expected, atol=1e-5)


def test_map_of_images_keeps_neighbors_together():
    X, y = load_digits(return_X_y=True)
    projection = Projection(tamis.summarize(X, k=3).study.features)
    points = projection.project(projection.sample.rows.typed)
    neighbors = NearestNeighbors(n_neighbors=5).fit(points).kneighbors()[1]
    assert projection.variance_share is None
    assert np.mean(y[neighbors] == y[:, None]) > 0.9  # Two principal axes give 0.57.
