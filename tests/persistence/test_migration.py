"""The states in `version_1/expected.json` give the results that the released code recorded."""

import json
import shutil
import subprocess
import sys
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import tamis
from tamis.cli import main
from tamis.persistence import read_state
from tests.persistence import fixture_data as data
from tests.persistence.fixture_recipes import COMMAND_RECIPES, ESTIMATOR_RECIPES
from tests.persistence.signing import read_parts, sign

EXPECTED = json.loads(data.EXPECTED_PATH.read_text())
FIXTURE_PATHS = sorted(data.FIXTURE_DIRECTORY.glob("*.tamis"))
FORMAT_1_CLASS_NAMES = """
Angular Batch Blocks Boxes Branches Category Chi2 Choice Cholesky Clusters Columns Combined
CombinedSelection Coverage Covering Detector DetectorSketch Diverse Encoding Exemplar ExpChi2
Exponential Gaussian Ground Hierarchy Histograms Incident IsolationKernel Judge KMedian
KMedianSketch Keeper KeptRows Laplace Ledger Linear LogDet Mark Monitor Normalized Numbers Outcome
OutlierDetector Part Pending PerClass Polynomial PrimalDualSketch Product Profile Ranked Relations
Representative Reservoir ReservoirSketch RowSample Rows Run Scaled Scales Sieve SieveSketch
SieveStreaming Sieves Spheres StreaKHC StreaKHCSketch Stream Study Sum Summarizer Summary Survey
Suspects Tally Tree Undrawn Vector View
"""


def get_fixture_path(name):
    return data.FIXTURE_DIRECTORY / f"{name}.tamis"


def assert_matches(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        if name == "feature_names_in_":
            assert actual[name] == value
        else:
            np.testing.assert_allclose(actual[name], value, rtol=1e-6, err_msg=name)


def test_the_fixtures_cover_every_format_1_class():
    headers = [read_parts(path)[0] for path in FIXTURE_PATHS]
    names = {node["class"] for header in headers for node in header["nodes"] if "class" in node}
    assert names == set(FORMAT_1_CLASS_NAMES.split())


def test_the_migration_imports_no_live_class():
    script = (
        "import sys; from tamis.persistence import read_state; "
        "[read_state(path) for path in sys.argv[1:]]; "
        "print(*{name.split('.')[1] for name in sys.modules if name.startswith('tamis.')})"
    )
    command = [sys.executable, "-c", script, *map(str, FIXTURE_PATHS)]
    packages = set(subprocess.check_output(command, text=True).split())
    assert packages.isdisjoint(
        {
            "sketches",
            "kernels",
            "selection",
            "clustering",
            "anomaly",
            "features",
            "engine",
            "estimators",
        }
    )


@pytest.mark.parametrize("path", FIXTURE_PATHS, ids=lambda path: path.stem)
def test_a_migrated_state_can_be_saved_and_loaded_again(path, tmp_path):
    tamis.load(path).save(first_path := tmp_path / "first")
    tamis.load(first_path).save(second_path := tmp_path / "second")
    assert read_state(first_path).get_string("type") == read_state(path).get_string("type")
    assert read_parts(first_path)[0]["root"] == read_parts(second_path)[0]["root"]


@pytest.mark.parametrize("name", ESTIMATOR_RECIPES)
def test_an_estimator_gives_its_recorded_results(name):
    model, expected = tamis.load(get_fixture_path(name)), EXPECTED[name]
    assert_matches(data.describe_estimator(model), expected["loaded"])
    if "continued" in expected:
        rows = data.generate_rows(data.CONTINUATION_ROW_COUNT, model.n_samples_seen_)
        if hasattr(model, "feature_names_in_"):
            rows = pd.DataFrame(rows, columns=model.feature_names_in_)
        assert_matches(data.describe_estimator(model.partial_fit(rows)), expected["continued"])


@pytest.mark.parametrize("name", COMMAND_RECIPES)
def test_a_command_gives_its_recorded_results(name, tmp_path):
    recipe, state_path = COMMAND_RECIPES[name], shutil.copy(get_fixture_path(name), tmp_path)
    results = {
        "loaded": recipe.run(state_path),
        "continued": recipe.add_rows(state_path, data.CONTINUATION_ROW_COUNT, recipe.row_count),
    }
    for stage, result in results.items():
        assert_matches(recipe.describe(result), EXPECTED[name][stage])


def test_a_partly_read_file_is_resumed_at_its_offset(tmp_path):
    source_path, state_path = tmp_path.resolve() / "events.csv", tmp_path / "state"
    source_path.write_bytes(data.generate_partial_file())
    header, blocks = read_parts(get_fixture_path("command-partial"))
    (ledger,) = (node for node in header["nodes"] if node.get("class") == "Ledger")
    assert ledger["attributes"]["marks"]["keys"] == [data.PARTIAL_FILE_PATH]
    ledger["attributes"]["marks"]["keys"] = [str(source_path)]
    state_path.write_bytes(sign(header, blocks, version=1))

    expected = EXPECTED["command-partial"]
    assert_matches(data.describe_result(tamis.summarize(state_path)), expected["loaded"])
    result = tamis.summarize(source_path, 3, state=state_path)
    assert result.n_rows == data.PARTIAL_FILE_ROW_COUNT
    assert_matches(data.describe_result(result), expected["continued"])


def test_a_long_watch_continues_its_open_incident(tmp_path, capsys):
    state_path = shutil.copy(get_fixture_path("command-long-watch"), tmp_path)
    expected = EXPECTED["command-long-watch"]
    assert_matches(data.describe_result(tamis.cluster(state_path, 3)), expected["loaded"])

    data.generate_watch_continuation().to_csv(source_path := tmp_path / "rows.csv", index=False)
    options = ["--no-follow", "--half-life", str(data.WATCH_HALF_LIFE), "--state", state_path]
    assert main(["watch", str(source_path), *options]) == 0
    alerts = map(json.loads, capsys.readouterr().out.splitlines())
    assert [alert["tamis_row"] for alert in alerts] == expected["continued_alert_indices"]
    assert tamis.load(state_path).n_rows == data.WATCH_ROW_COUNT + data.CONTINUATION_ROW_COUNT


@pytest.mark.parametrize("name", COMMAND_RECIPES)
def test_a_migrated_state_merges_with_a_new_one(name, tmp_path):
    recipe, new_path = COMMAND_RECIPES[name], tmp_path / "new"
    recipe.add_rows(new_path, data.CONTINUATION_ROW_COUNT, recipe.row_count)
    for first, second in permutations([get_fixture_path(name), new_path]):
        merged = tamis.load(first).merge(tamis.load(second))
        assert recipe.run(merged).n_rows == recipe.row_count + data.CONTINUATION_ROW_COUNT
