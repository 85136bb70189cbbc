"""Converts a command's format 1 `Study` to a pipeline state.

Encoders and outlier scorers are dropped. The engine refits them from the statistics.
"""

from typing import Any

from tamis.persistence.migration.features import (
    convert_retained_rows,
    convert_statistics,
    convert_top_rows,
)
from tamis.persistence.migration.kernels import convert_kernel
from tamis.persistence.migration.nodes import Node, convert_optional
from tamis.persistence.migration.sketches import convert_sketch
from tamis.persistence.migration.tables import convert_block_buffer, mark_array_tables
from tamis.serialization import State, create_state

_AGGREGATOR_NAMES = {"summary": "summary", "clusters": "clusters", "suspects": "outliers"}


def convert_study(study: Node) -> State:
    """Return the state of a command's pipeline."""
    if study["is_array"]:
        study = mark_array_tables(study)
    aggregators = {
        _AGGREGATOR_NAMES[name]: _convert_listener(listener, study["seed"])
        for name, listener in study["listeners"].items()
    }
    settings = study["settings"]
    if study["monitor"] is not None:
        settings = settings | study["monitor"].select("half_life")
        aggregators["alerts"] = _convert_monitor(study["monitor"])
    features = create_state(
        "adaptive_encoder",
        1,
        statistics=convert_statistics(study["survey"]),
        encoder=None,
        next_refit_row=study["next_look"],
    )
    return create_state(
        "pipeline",
        1,
        settings=_convert_settings(settings),
        seed=study["seed"],
        row_count=study["survey"]["profile"]["n_rows"] + study["pending"]["n_rows"],
        schema=study["heading"],
        has_statistics=True,
        features=features,
        buffer=convert_block_buffer(study["pending"]),
        aggregators=[{"name": name, "state": state} for name, state in aggregators.items()],
        offsets=_convert_ledger(study["ledger"]),
        type_hints=None,
    )


def _convert_settings(settings: dict[str, Any]) -> list[State]:
    """Drop "keys" and "timeless", which follow from the other settings."""
    settings = {name: settings[name] for name in settings if name not in ("keys", "timeless")}
    if settings.get("kernel") is not None:
        settings["kernel"] = _convert_kernel_setting(settings["kernel"])
    if settings.get("given rows") is not None:
        row_count, checksums = settings["given rows"]
        settings["given rows"] = [row_count, *checksums]
    return [{"name": name, "value": value} for name, value in settings.items()]


def _convert_kernel_setting(node: Node) -> State:
    """An `IsolationKernel` estimator becomes the kernel that it stands for."""
    if node.class_name == "IsolationKernel":
        unfitted = Node("Undrawn", node.attributes | {"seed": node["random_state"] or 0})
        node = node.attributes.get("cells_", unfitted)
    return convert_kernel(node)


def _convert_listener(node: Node, seed: int) -> State:
    match node.class_name:
        case "PerClass":
            classes = [
                {"key": list(key), "sketch": _convert_keeper(keeper)}
                for key, keeper in node["keepers"].items()
            ]
            fields = {"template": _convert_keeper(node["blank"]), "columns": node["columns"]}
            return create_state("per_class_sketches", 1, **fields, classes=classes)
        case "Suspects":
            fields = {"seed": seed, "candidates": convert_top_rows(node["oddest"])}
            defaults = {"metric": "euclidean", "group_name": None, "training": None}
            return create_state("outlier_candidates", 1, **fields, **defaults)
    return _convert_keeper(node)


def _convert_keeper(node: Node) -> State:
    return create_state(
        "row_retaining_sketch",
        1,
        family="kmedian" if node["sketch"].class_name == "KMedianSketch" else "summary",
        sketch=convert_sketch(node["sketch"]),
        given=node["given"],
        retained=convert_retained_rows(node["kept"]),
    )


def _convert_monitor(node: Node) -> State:
    def convert_incident(incident: Node) -> State:
        return create_state(
            "incident",
            1,
            **incident.select(first_row="first", last_row="last", row_count="n_rows"),
            is_lasting=node["changing"],
            degree_names=list(incident["degrees"]),
            degrees=list(map(float, incident["degrees"].values())),
        )

    return create_state(
        "stream_monitor",
        1,
        **node.select("half_life", "seed", false_alarm_rate="rate", row_count="n_rows"),
        **node.select(alert_count="n_alerts", epoch_end="due", should_learn="to_learn"),
        statistics=convert_statistics(node["survey"]),
        epoch=convert_block_buffer(node["stretch"]),
        incident=convert_optional(convert_incident, node["incident"]),
    )


def _convert_ledger(node: Node) -> State:
    """A mark with rows and no checksums is of a file that Dask workers read."""
    files = [
        mark.select("stamp", row_count="n_rows", checksums="sums")
        | {"fingerprint": None, "index_ranges": [], "unterminated_row": None}
        | {"path": path, "is_resumable": bool(mark["sums"]) or not mark["n_rows"]}
        for path, mark in node["marks"].items()
    ]
    return create_state("offset_store", 1, files=files, watched_paths=[], rotation_start_times=[])
