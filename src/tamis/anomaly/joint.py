"""Rows that are far from the others in several columns together, or in a column of vectors."""

import numpy as np

from tamis.anomaly.component import Component, DetectorInput
from tamis.anomaly.numeric_model import NumericModel
from tamis.anomaly.vector_model import MIN_EMBEDDING_WIDTH, VectorModel, has_unit_length
from tamis.compute import Floats


class JointComponent(Component):
    """Has a model for the numeric columns and one for each column of vectors.

    Without a column of vectors, the numeric columns are taken as one if the `metric` is cosine, or
    if they look like embeddings: many columns, and rows of length 1.
    """

    weight = 0.5

    def __init__(
        self, sample: DetectorInput, rng: np.random.Generator, metric: str = "euclidean"
    ) -> None:
        order = rng.permutation(max(2, sample.row_count)) % sample.row_count
        values, width = sample.values[order], sample.values.shape[1]
        is_embedding = width >= MIN_EMBEDDING_WIDTH and has_unit_length(values)
        #: In the order of `get_matrices`.
        self.models: list[NumericModel | VectorModel] = []
        if is_embedding or (metric == "cosine" and width > 1 and not sample.vectors):
            self.models.append(VectorModel(values, metric))
        elif width:
            self.models.append(NumericModel(values))
        self.models += [VectorModel(matrix[order], metric) for matrix in sample.vectors]
        # A wider input can be unusual in more ways, but must not take the whole rate.
        weights = np.log1p([matrix.shape[1] for matrix in self.get_matrices(sample)])
        #: What is subtracted from each model's scores, for its share of the rate.
        self.penalties: list[float] = np.log10(weights.sum() / weights).tolist()

    @staticmethod
    def get_matrices(rows: DetectorInput) -> list[Floats]:
        """Return the input of each model."""
        return [rows.values] * bool(rows.values.shape[1]) + [*rows.vectors]

    def score(self, rows: DetectorInput) -> Floats:
        triples = zip(self.models, self.get_matrices(rows), self.penalties, strict=True)
        scores = [model.score(matrix) - penalty for model, matrix, penalty in triples]
        return np.asarray(np.max(scores, axis=0))
