"""Converts format 1 sketches. Cholesky factors, cell codes and other caches are dropped."""

from collections.abc import Callable

import numpy as np

from tamis.persistence.migration.kernels import convert_kernel, convert_objective
from tamis.persistence.migration.nodes import Node, convert_optional
from tamis.serialization import State, create_state


def convert_sketch(node: Node) -> State:
    """Return the state of any sketch."""
    type_name, get_fields = _SKETCH_SCHEMAS[node.class_name]
    buffer = create_state("row_buffer", 1, **node["blocks"].select("start", "values", "weights"))
    base_fields = node.select("seed", column_count="n_columns")
    return create_state(
        type_name, 1, **base_fields, max_row_count=None, buffer=buffer, **get_fields(node)
    )


def convert_rows(node: Node) -> State:
    """Return the state of weighted rows with their stream positions."""
    return create_state("rows", 1, **node.select("values", "positions", "weights"))


def _get_reservoir_fields(node: Node) -> State:
    return node.select("k", "keys") | {"rows": convert_rows(node["rows"])}


def _get_coreset_fields(node: Node) -> State:
    rows = {name: convert_rows(node[name]) for name in ("rows", "guide", "central")}
    return node.select("k", "metric", "anchors") | rows | {"staging": None}


def _get_representative_fields(node: Node) -> State:
    return _get_coreset_fields(node) | node.select("given")


def _get_kmedian_fields(node: Node) -> State:
    return _get_coreset_fields(node) | node.select("medoids", is_k_automatic="chooses")


def _get_stream_fields(node: Node) -> State:
    fields = node.select("k", "metric", "memory", is_practical="practical", level_counts="counts")
    return fields | {"levels": [convert_rows(rows) for rows in node["levels"]]}


def _get_diverse_fields(node: Node) -> State:
    return node.select("k", "metric") | {
        "kernel": None if node["may_narrow"] else convert_kernel(node["kernel"]),
        "resolved_kernel": convert_kernel(node["resolved"]),
        "widest_kernel": convert_kernel(node["widest"]),
        "sample": convert_sketch(node["sample"]),
        "pool": convert_rows(node["pool"]),
        "picks": convert_rows(node["picks"]),
        "sieves": convert_optional(_convert_sieves, node["sieves"]),
    }


def _get_covering_fields(node: Node) -> State:
    fields = node.select("k", "metric", "given", "radius", neighbor_distances="lonely")
    return fields | {
        "kernel": convert_kernel(node["kernel"]) if node["own_kernel"] else None,
        "skip_junk": bool(node["skip_junk"]),
        "sample": convert_sketch(node["sample"]),
        "pool": convert_rows(node["pool"]),
    }


def _get_sieve_sketch_fields(node: Node) -> State:
    return node.select("k", "epsilon", "interval", "top_up", previewed_count="n_previewed") | {
        "objective": convert_objective(node["objective"]),
        "sample": convert_sketch(node["sample"]),
        "first_rows": convert_rows(node["firsts"]),
        "previous_best": convert_rows(node["rival"]),
        "sieves": convert_optional(_convert_sieves, node["sieves"]),
    }


def _convert_sieves(node: Node) -> State:
    ground = _find_ground_rows(node["empty"])
    return create_state(
        "sieves",
        1,
        **node.select("k", "epsilon", "interval", "floor", max_single_value="largest"),
        **node.select(offered_count="n_offered", query_count="n_queries"),
        objective=convert_objective(node["objective"]),
        # An objective without a ground set reads only the width of these rows.
        ground=np.zeros((1, node["empty"]["rows"].shape[1])) if ground is None else ground,
        exponents=list(node["sieves"]),
        rows=[convert_rows(sieve["rows"]) for sieve in node["sieves"].values()],
    )


def _find_ground_rows(selection: Node) -> np.ndarray | None:
    """Return the ground set of the first exemplar objective in `selection`. All share one."""
    if selection.class_name == "Coverage":
        return selection["ground"]["rows"]
    parts = selection["parts"] if selection.class_name == "CombinedSelection" else []
    return next((rows for rows in map(_find_ground_rows, parts) if rows is not None), None)


def _get_streakhc_fields(node: Node) -> State:
    return node.select("psi", "t", "max_leaves", cell_source_row_count="drawn_from") | {
        "leaves": convert_rows(node["leaves"]),
        "children": _convert_tree(node["tree"]),
        "inserted_count": node["tree"]["n_inserted"],
        "cells": convert_optional(convert_kernel, node["cells"]),
    }


def _convert_tree(tree: Node) -> np.ndarray:
    """Return the topology, with leaves numbered oldest first and children before their parents.

    A row of `nodes` starts with its two children. Leaves occupy the first `max_leaves + 1` rows as
    a ring buffer, and the left child of the last row is the root.
    """
    links, leaf_count = tree["nodes"][:, :2].tolist(), len(tree["codes"])
    if leaf_count < 2:
        return np.empty((0, 2), np.int64)
    slot_count, inner_nodes = tree["max_leaves"] + 1, [links[-1][0]]
    for index in range(leaf_count - 1):
        inner_nodes += [child for child in links[inner_nodes[index]] if child >= slot_count]
    inner_nodes.reverse()
    oldest_index = tree["n_inserted"] - leaf_count
    leaves = [(oldest_index + index) % slot_count for index in range(leaf_count)]
    numbers = {node: number for number, node in enumerate(leaves + inner_nodes)}
    return np.array([[numbers[child] for child in links[node]] for node in inner_nodes], np.int64)


_SKETCH_SCHEMAS: dict[str, tuple[str, Callable[[Node], State]]] = {
    "Covering": ("covering_sketch", _get_covering_fields),
    "DetectorSketch": ("reservoir_sketch", _get_reservoir_fields),
    "Diverse": ("diverse_sketch", _get_diverse_fields),
    "KMedianSketch": ("kmedian_sketch", _get_kmedian_fields),
    "PrimalDualSketch": ("primal_dual_sketch", _get_coreset_fields),
    "Representative": ("representative_sketch", _get_representative_fields),
    "ReservoirSketch": ("reservoir_sketch", _get_reservoir_fields),
    "SieveSketch": ("sieve_sketch", _get_sieve_sketch_fields),
    "StreaKHCSketch": ("streakhc_sketch", _get_streakhc_fields),
    "Stream": ("stream_sketch", _get_stream_fields),
}
