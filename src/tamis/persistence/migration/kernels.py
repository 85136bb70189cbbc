"""Converts format 1 kernels and objectives."""

import numpy as np

from tamis.persistence.migration.nodes import Node
from tamis.serialization import State, create_state

_RADIAL_TYPES = {
    "Angular": "angular_kernel",
    "ExpChi2": "exp_chi2_kernel",
    "Exponential": "exponential_kernel",
    "Gaussian": "gaussian_kernel",
    "Laplace": "laplace_kernel",
}


def convert_kernel(node: Node) -> State:
    """Return the state of a kernel."""
    match node.class_name:
        case name if name in _RADIAL_TYPES:
            bandwidth = None if node["h"] == "auto" else node["h"]
            return create_state(_RADIAL_TYPES[name], 1, bandwidth=bandwidth)
        case "Chi2" | "Linear" as name:
            return create_state(f"{name.lower()}_kernel", 1)
        case "Polynomial":
            return create_state("polynomial_kernel", 1, degree=node["degree"])
        case "Sum" | "Product" as name:
            left, right = convert_kernel(node["left"]), convert_kernel(node["right"])
            return create_state(f"{name.lower()}_kernel", 1, left=left, right=right)
        case "Normalized":
            return create_state("normalized_kernel", 1, kernel=convert_kernel(node["kernel"]))
        case "Scaled":
            kernel = convert_kernel(node["kernel"])
            return create_state("scaled_kernel", 1, kernel=kernel, factor=node["factor"])
        case "Histograms":
            bins = np.array(node["bins"], float) if isinstance(node["bins"], list) else node["bins"]
            kernel = convert_kernel(node["kernel"])
            return create_state("histogram_kernel", 1, kernel=kernel, bins=bins)
        case "Spheres":
            fields = node.select("psi", centers="centres", is_bounded="bounded")
            return create_state("sphere_kernel", 1, **fields)
        case "Boxes":
            fields = node.select("psi", "thresholds", column_count="n_columns")
            indices = {name: node[name].astype(np.int64) for name in ("columns", "leaves")}
            return create_state("box_kernel", 1, **fields, **indices)
        case "Undrawn":
            fields = node.select("partition", "psi", "t", "seed")
            return create_state("unfitted_isolation_kernel", 1, **fields)
    raise ValueError(f"{node.class_name} is not a kernel")


def convert_objective(node: Node) -> State:
    """Return the state of an objective."""
    match node.class_name:
        case "LogDet":
            kernel = convert_kernel(node["kernel"])
            return create_state("log_det", 1, kernel=kernel, sigma=node["sigma"])
        case "Exemplar":
            return create_state("exemplar", 1, **node.select("metric", "reservoir", "phantom"))
        case "Combined":
            parts = [convert_objective(part) for part in node["parts"]]
            fields = node.select("weights", "cap")
            return create_state("combined_objective", 1, parts=parts, **fields)
    raise ValueError(f"{node.class_name} is not an objective")
