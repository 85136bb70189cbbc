"""Writes the states in `version_1/expected.json`, and that file. It needs commit 9ac6832:

PYTHONPATH=CHECKOUT_OF_9ac6832/src python -m tests.persistence.record_version_1
"""

import contextlib
import io
import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import tamis
from tamis.cli import main
from tests.persistence import fixture_data as data
from tests.persistence.fixture_recipes import COMMAND_RECIPES, ESTIMATOR_RECIPES


def record_estimator(create_model, state_path):
    model = create_model()
    expected = {"loaded": data.describe_estimator(model)}
    model.save(state_path)
    if getattr(model, "metric", None) != "precomputed":
        model.partial_fit(data.generate_rows(data.CONTINUATION_ROW_COUNT, model.n_samples_seen_))
        expected["continued"] = data.describe_estimator(model)
    return expected


def record_command(recipe, state_path):
    first_row_count = recipe.row_count // 2 if recipe.is_merged else recipe.row_count
    recipe.add_rows(state_path, first_row_count, 0)
    other_path = state_path.with_suffix(".other")
    if recipe.is_merged:
        recipe.add_rows(other_path, first_row_count, first_row_count)
        tamis.load(state_path).merge(tamis.load(other_path)).save(state_path)
    shutil.copy(state_path, other_path)
    continued = recipe.add_rows(other_path, data.CONTINUATION_ROW_COUNT, recipe.row_count)
    loaded = recipe.run(state_path)
    return {"loaded": recipe.describe(loaded), "continued": recipe.describe(continued)}


def record_partial_file(state_path):
    """Interrupt a run once it has written its first checkpoint."""

    def interrupt(row_count, _):
        if row_counts:
            raise KeyboardInterrupt
        row_counts.append(row_count)

    row_counts, source_path = [], Path(data.PARTIAL_FILE_PATH)
    source_path.parent.mkdir(exist_ok=True)
    source_path.write_bytes(data.generate_partial_file())
    with mock.patch("tamis.jobs.checkpoints._SECONDS", 0), contextlib.suppress(KeyboardInterrupt):
        tamis.summarize(source_path, 3, state=state_path, progress=interrupt)
    copy_path = shutil.copy(state_path, state_path.with_suffix(".other"))
    continued = tamis.summarize(source_path, 3, state=copy_path)
    source_path.unlink()
    loaded = tamis.summarize(state_path)
    return {"loaded": data.describe_result(loaded), "continued": data.describe_result(continued)}


def record_watch(state_path):
    def watch(table, path):
        alerts_path, source_path = path.with_suffix(".jsonl"), path.with_suffix(".csv")
        table.to_csv(source_path, index=False)
        alerts_path.write_text("")
        options = ["--half-life", data.WATCH_HALF_LIFE, "--state", path, "-o", alerts_path]
        with mock.patch("sys.stdin", io.TextIOWrapper(source_path.open("rb"))):
            assert main(["watch", "-", *map(str, options)]) == 0
        return [json.loads(line)["tamis_row"] for line in alerts_path.read_text().splitlines()]

    alert_indices = watch(data.generate_watch_table(data.WATCH_ROW_COUNT), state_path)
    copy_path = Path(shutil.copy(state_path, state_path.with_name("continued")))
    return {
        "loaded": data.describe_result(tamis.cluster(state_path, 3)),
        "alert_indices": alert_indices,
        "continued_alert_indices": watch(data.generate_watch_continuation(), copy_path),
    }


def record_all(directory):
    expected = {}
    for name, create_model in ESTIMATOR_RECIPES.items():
        expected[name] = record_estimator(create_model, directory / f"{name}.tamis")
    for name, recipe in COMMAND_RECIPES.items():
        expected[name] = record_command(recipe, directory / f"{name}.tamis")
    expected["command-partial"] = record_partial_file(directory / "command-partial.tamis")
    expected["command-long-watch"] = record_watch(directory / "command-long-watch.tamis")
    for name in expected:
        shutil.copy(directory / f"{name}.tamis", data.FIXTURE_DIRECTORY)
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items()]
    data.EXPECTED_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        record_all(Path(temporary_directory))
