"""Converts format 1 estimators. Cached results are kept only if the sketch cannot give them."""

from typing import Any

import numpy as np

from tamis.persistence.migration.kernels import convert_kernel, convert_objective
from tamis.persistence.migration.nodes import Node, convert_optional
from tamis.persistence.migration.sketches import convert_rows, convert_sketch
from tamis.serialization import State, create_state

#: Each class's schema name, and its parameters apart from `random_state`.
_ESTIMATOR_SCHEMAS = {
    "IsolationKernel": ("isolation_kernel", "partition psi t"),
    "KMedian": ("kmedian", "n_clusters metric algorithm medoids memory"),
    "OutlierDetector": ("outlier_detector", "false_alarm_rate"),
    "Reservoir": ("reservoir", "k"),
    "SieveStreaming": ("sieve_streaming", "k objective epsilon interval top_up"),
    "StreaKHC": ("streakhc", "psi max_leaves n_clusters t"),
    "Summarizer": ("summarizer", "k goal metric kernel given skip_junk"),
}
_FITTED_ATTRIBUTES = {
    "n_features_in_",
    "feature_names_in_",
    "_sketch",
    "_cache",
    "_sklearn_version",
    "cells_",
    "_n_features_out",
    "_sklearn_output_config",
    "_metadata_request",
}


def convert_estimator(node: Node) -> State:
    """Return the state of an estimator, fitted or not."""
    type_name, parameter_names = _ESTIMATOR_SCHEMAS[node.class_name]
    parameters = node.select(*parameter_names.split(), "random_state")
    if unknown_names := node.attributes.keys() - parameters.keys() - _FITTED_ATTRIBUTES:
        raise ValueError(f"unknown attribute {node.class_name}.{min(unknown_names)}")
    state = create_state(
        type_name,
        1,
        parameters={name: _convert_parameter(name, value) for name, value in parameters.items()},
        feature_count=node.attributes.get("n_features_in_"),
        feature_names=node.attributes.get("feature_names_in_"),
    )
    if node.class_name == "IsolationKernel":
        return state | {"cells": convert_optional(convert_kernel, node.attributes.get("cells_"))}
    return state | {
        "sketch": convert_optional(convert_sketch, node.attributes.get("_sketch")),
        "fit_result": _convert_fit_result(node.class_name, node.attributes.get("_cache", {})),
    }


def _convert_parameter(name: str, value: Any) -> Any:
    if value is None:
        return None
    match name:
        case "kernel":
            is_estimator = value.class_name == "IsolationKernel"
            return convert_estimator(value) if is_estimator else convert_kernel(value)
        case "objective":
            return convert_objective(value)
        case "given":
            rows = np.asarray(value)
            return rows.astype(np.result_type(rows.dtype, np.float32)) if rows.size else None
    return value


def _convert_fit_result(class_name: str, cache: dict[str, Any]) -> State | None:
    if class_name == "Summarizer" and "result" in cache:
        return {"summary": _convert_summary(cache["result"])}
    if "labels" not in cache:
        return None
    fields = {"labels": cache["labels"].astype(np.int64)}
    if class_name == "KMedian":
        fields["clusters"] = _convert_clusters(cache["result"])
    return fields


def _convert_summary(node: Node) -> State:
    kernel = convert_optional(convert_kernel, node["kernel"])
    scores = node.select("score", "random_score")
    return create_state("summary", 1, rows=convert_rows(node), kernel=kernel, **scores)


def _convert_clusters(node: Node) -> State:
    return create_state(
        "clusters",
        1,
        **node.select("weights", "cost", "lower_bound", "separation"),
        **node.select(centers="centres", typical_positions="typical", has_medoids="real"),
        rows=convert_rows(node["rows"]),
        labels=node["labels"].astype(np.int64),
    )
