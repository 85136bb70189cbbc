"""Distances, straight from their definitions."""

import numpy as np


def distances_to(X, y, metric):
    if metric == "manhattan":
        return np.abs(X - y).sum(axis=1)
    if metric == "cosine":  # a row of zeros is at 0 from its own kind, and at 1 from the rest
        lengths, length = np.linalg.norm(X, axis=1), np.linalg.norm(y)
        if length == 0:
            return (lengths > 0).astype(float)
        return 1 - (X * y).sum(axis=1) / np.where(lengths > 0, lengths, 1) / length
    squares = ((X - y) ** 2).sum(axis=1)
    return {"euclidean": np.sqrt(squares), "sqeuclidean": squares}[metric]


def pairwise(X, Y, metric="euclidean"):
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    return np.stack([distances_to(X, y, metric) for y in Y], axis=1)


def nearest(X, centers, metric="euclidean"):
    distances = pairwise(X, centers, metric)
    return distances.argmin(axis=1), distances.min(axis=1)


def sum_by_nearest(X, centers, metric, weights):
    served, costs = np.zeros((2, len(centers)))
    for label, distance, weight in zip(*nearest(X, centers, metric), weights, strict=True):
        served[label] += weight
        costs[label] += weight * distance
    return served, costs
