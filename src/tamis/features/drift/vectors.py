"""The comparison of a column of dense or sparse vectors."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from tamis.compute import Floats
from tamis.compute.projection import refine_axes
from tamis.features.columns.sparse import SparseVectorEncoder
from tamis.features.columns.statistics import ColumnStatistics
from tamis.features.columns.vectors import DenseVectorEncoder
from tamis.features.drift.findings import MAX_FEATURE_COUNT, ColumnComparison, Feature, Finding
from tamis.features.drift.numbers import compare_numbers

_TESTED_COMPONENT_COUNT = 32  # Of a wider vector, those whose means differ most.


def compare_vectors(
    name: str, column: ColumnStatistics, samples: Sequence[pa.Table], rng: np.random.Generator
) -> ColumnComparison:
    """Compare the components, the length and the principal axes of the vectors in `samples`."""
    is_sparse, split = column.kind == "sparse", len(samples[0])
    encoder = (SparseVectorEncoder if is_sparse else DenseVectorEncoder)(
        [name], column.width, 1.0, False
    )
    matrix = np.vstack([encoder.read_finite_matrix(sample) for sample in samples])
    width, variables = matrix.shape[1], {}
    if width > MAX_FEATURE_COUNT:
        lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=float))
        centered = np.nan_to_num(matrix)
        centered /= np.abs(centered).max() or 1
        centered -= centered.mean(axis=0)
        axes = project_on_principal_axes(centered, rng)
        variables = {f"principal axis {i + 1}": axis + 0 * lengths for i, axis in enumerate(axes)}
        variables["length"] = lengths
    weights = dict.fromkeys(variables, (1 if is_sparse else 0.5) / max(1, len(variables)))
    if not is_sparse:
        components, weight = np.arange(width), (0.5 if variables else 1) / width
        if width > _TESTED_COMPONENT_COUNT:
            scores = np.abs(centered[:split].sum(axis=0)) / (centered.std(axis=0) + 1e-30)
            components = np.sort(np.argsort(-scores)[:_TESTED_COMPONENT_COUNT])
        for index in components:
            variables[f"component {index}"] = matrix[:, index].astype(float)
            weights[f"component {index}"] = weight
    findings: list[Finding] = []
    features: list[Feature] = []
    for label, values in variables.items():
        result = compare_numbers(f"{name} {label}", values, split, False)
        findings += [
            each.adjust(weights[label])._replace(describe=partial(_describe_variable, label, each))
            for each in result.findings
        ]
        if width <= MAX_FEATURE_COUNT or label.startswith("principal"):
            features += result.features
    findings.sort(key=lambda finding: (finding.evidence.p_value, -finding.evidence.effect_size))
    return ColumnComparison(findings, features, [], lambda row: "")


def _describe_variable(label: str, finding: Finding) -> str:
    return f"{label}: {finding.describe()}"


def project_on_principal_axes(centered: Floats, rng: np.random.Generator) -> Floats:
    """Return the coordinates on the leading axes, by three steps of subspace iteration."""
    basis = rng.standard_normal((centered.shape[1], MAX_FEATURE_COUNT)).astype(centered.dtype)
    coordinates = (centered @ refine_axes(centered, basis, 3)).astype(float)
    return (coordinates @ np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1]).T
