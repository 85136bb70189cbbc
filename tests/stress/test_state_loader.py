"""States that were mutated and signed again, so that the checksum does not stop them.

Each is either refused in one line, or can be read, continued and merged without a crash.
`TAMIS_FUZZ_SCALE=10` runs ten times as many mutations.
"""

import contextlib
import copy
import json
import os
import random
import threading
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import tamis
from tamis.analyses.watch.analysis import WatchAnalysis
from tamis.analyses.watch.config import WatchConfig
from tamis.engine.aggregators.monitor import WARM_UP_ROWS
from tests.persistence.fixture_data import FIXTURE_DIRECTORY, describe_estimator
from tests.persistence.signing import read_parts, sign
from tests.registry import groups

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

SCALE = int(os.environ.get("TAMIS_FUZZ_SCALE", 1))
X = groups(60, columns=3)[0]
TABLE = {"a": X[:, 0], "b": [*"xyz"] * 20}
MUTATIONS = [
    *[None, True, -1, 0, 1, 2, 2**31, 2**63, 10**30, 0.5, float("inf"), "", "x", "\ud800", [], {}],
    *["O", "<U999999999", "<U0", "V8", "f8,(", "(9,9)f8", "M8[s]", "a", "Rows", "Batch", "Mark"],
    *[[0, 2**62], [-8, -1], [2**40, 2**40], [[1], [2, 3]], {"node": 0}, {"node": -1}],
    *[{"scalar": {"node": 1}}, {"scalar": {"keys": [], "values": []}}, {"float": "x"}],
    *[{"keys": [{"node": index}], "values": [0]} for index in range(8)],
    *[{"$block": index} for index in range(-1, 12)],
    *[{"$float": "nan"}, {"$float": "x"}, {"$dict": 1}],
    {"names": ["a"], "formats": ["f8"], "itemsize": 2**70},
]
SEED = {"random_state": 0}
ESTIMATORS = {
    "representative": lambda: tamis.Summarizer(3, **SEED),
    "diverse": lambda: tamis.Summarizer(3, "diverse", kernel=tamis.IsolationKernel("box", 4, 3, 0)),
    "covering": lambda: tamis.Summarizer(3, "diverse", given=X[:2], skip_junk=True, **SEED),
    "sieve": lambda: tamis.SieveStreaming(2, tamis.LogDet() + tamis.Exemplar(), 0.5, **SEED),
    "reservoir": lambda: tamis.Reservoir(3, **SEED),
    "kmedian": lambda: tamis.KMedian(3, **SEED),
    "stream": lambda: tamis.KMedian(2, algorithm="stream", **SEED),
    "detector": lambda: tamis.OutlierDetector(**SEED),
    "streakhc": lambda: tamis.StreaKHC(4, 20, t=5, **SEED),
}


def run_watch(table, state):
    list(WatchAnalysis(WatchConfig(table, state=state, follow=False)).stream(threading.Event()))


def run_sensor_watch(table, state, first_step=WARM_UP_ROWS):
    steps = first_step + np.arange(len(table["a"])) // 2
    sensors = np.resize(["s1", "s2"], len(steps))
    run_watch({"timestamp": 1_717_200_000 + 60 * steps, "sensor": sensors, **table}, state)


#: By target: a function that creates or continues a state, and one that reads it.
COMMANDS = {
    "summarize": (partial(tamis.summarize, k=3), tamis.summarize),
    "per-class": (partial(tamis.summarize, k=3, per="b"), tamis.summarize),
    "cluster": (partial(tamis.cluster, k=3), tamis.cluster),
    "outliers": (tamis.outliers, tamis.outliers),
    "series": (tamis.series, tamis.series),
    "watch": (run_watch, tamis.summarize),
    "watch-sensors": (run_sensor_watch, tamis.summarize),
}
FORMAT_1_FIXTURES = ["fitted-given", "fitted-streakhc", "command-given"]


class MutationTarget:
    """The header and the blocks of a valid state, and the checks for a mutated copy."""

    def __init__(self, name, directory):
        self.name, self.path = name, directory / "state"
        self.version = 1 if name in FORMAT_1_FIXTURES else 2
        source_path = FIXTURE_DIRECTORY / f"{name}.tamis" if self.version == 1 else self.path
        if name in ESTIMATORS:
            model = ESTIMATORS[name]().set_params(**SEED).fit(pd.DataFrame(X, columns=[*"abc"]))
            # A merge empties the row buffer, so that every part of the sketch holds rows.
            (model if name == "representative" else model.merge(model)).save(self.path)
        elif name.startswith("watch"):
            values = groups(2 * WARM_UP_ROWS)[0][:, 0]
            table = {"a": values, "b": np.resize(TABLE["b"], len(values))}
            if name == "watch":
                run_watch(table, self.path)
            else:
                run_sensor_watch(table, self.path, first_step=0)
                assert b"sensor_monitor" in self.path.read_bytes()
        elif name in COMMANDS:
            COMMANDS[name][0](TABLE, state=self.path)
            tamis.load(self.path).merge(tamis.load(self.path)).save(self.path)
        self.header, self.blocks = read_parts(source_path)
        self.valid_state = tamis.load(source_path)

    def is_refused(self, header, blocks, should_use=True):
        if is_refused(self.path, sign(header, blocks, self.version)):
            return True
        if not should_use:
            return False
        for step in *self.get_steps(), self._merge:
            with contextlib.suppress(tamis.InputError, NotFittedError):
                step(tamis.load(self.path))
        return False

    def get_steps(self):
        """Return the functions that read and continue a loaded state."""
        if hasattr(self.valid_state, "partial_fit"):
            return self._read_estimator, self._continue_estimator
        return self._read_command, self._continue_command

    def _read_estimator(self, model):
        describe_estimator(model)
        if hasattr(model, "predict"):
            model.predict(X[:, : model.n_features_in_] if hasattr(model, "n_features_in_") else X)

    def _continue_estimator(self, model):
        self._read_estimator(model.partial_fit(X[:, : self.valid_state.n_features_in_]))

    def _read_command(self, state):
        COMMANDS.get(self.name, COMMANDS["summarize"])[1](state).to_pandas()

    def _continue_command(self, state):
        if self.name in COMMANDS:
            state.save(copy_path := self.path.with_name("continued"))
            COMMANDS[self.name][0](TABLE, state=copy_path)

    def _merge(self, state):
        merged = copy.deepcopy(self.valid_state).merge(state)
        (self._read_estimator if hasattr(merged, "partial_fit") else self._read_command)(merged)


@pytest.fixture(scope="module", params=[*ESTIMATORS, *COMMANDS, *FORMAT_1_FIXTURES])
def target(request, tmp_path_factory):
    return MutationTarget(request.param, tmp_path_factory.mktemp("target"))


@pytest.fixture(autouse=True)
def disable_fsync(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def is_refused(path, content):
    path.write_bytes(content)
    try:
        model = tamis.load(path)
    except tamis.InputError as error:
        message = str(error)
    else:
        assert type(model).__module__.startswith("tamis.")
        assert callable(model.save)
        return False
    assert message.startswith(f"{path}: ")
    assert "\n" not in message
    return True


def iterate_entries(value):
    """Yield each list or dict in `value`, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iterate_entries(value[key])


def test_the_valid_state_can_be_read_and_continued(target):
    for step in target.get_steps():
        step(copy.deepcopy(target.valid_state))


def test_a_mutated_header_is_usable_or_refused_in_one_line(target):
    rng, outcomes, header_text = random.Random(0), [], json.dumps(target.header)
    assert not target.is_refused(target.header, target.blocks)
    for _ in range(400 * SCALE):
        header = json.loads(header_text)
        container, key = rng.choice(list(iterate_entries(header)))
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = rng.choice(MUTATIONS)
        outcomes.append(target.is_refused(header, target.blocks))
    assert np.mean(outcomes) > 0.3


def test_mutated_blocks_are_usable_or_refused_in_one_line(target):
    rng = random.Random(0)
    for iteration in range(200 * SCALE):
        blocks = bytearray(target.blocks)
        offset = rng.randrange(len(blocks) // 8) * 8
        word = rng.choice([rng.randbytes(8), (1 << rng.randrange(63)).to_bytes(8)])
        blocks[offset : offset + 8] = word
        # Most of these states load, and using one takes far longer than loading it.
        target.is_refused(target.header, bytes(blocks), should_use=iteration % 10 == 0)
    assert target.is_refused(target.header, target.blocks[:-1])


@pytest.mark.parametrize("version", [1, 2])
def test_one_block_cannot_be_decoded_many_times(tmp_path, version):
    descriptors = [{"array": [0, 1 << 20], "dtype": "<f8", "shape": [1 << 17]}] * 200
    header = {"root": {"node": 0}, "nodes": descriptors, "blocks": descriptors}
    content = sign(header, bytes(1 << 20), version)
    tracemalloc.start()
    try:
        assert is_refused(tmp_path / "state", content)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "parameters",
    [{"given": {"keys": [{"node": 60}], "values": [0]}}, {"kernel": {"node": 60}}],
    ids=["as a key", "as a kernel"],
)
def test_a_chain_of_shared_nodes_is_not_expanded(tmp_path, parameters):
    """Each node holds the previous one twice, so hashing or converting takes exponential time."""
    nodes = [{"class": "Linear", "attributes": {}}]
    nodes += [
        {"class": "Sum", "attributes": {"left": {"node": index}, "right": {"node": index}}}
        for index in range(60)
    ]
    nodes.append(
        {"class": "Summarizer", "attributes": tamis.Summarizer().get_params() | parameters}
    )
    assert is_refused(tmp_path / "state", sign({"root": {"node": 61}, "nodes": nodes}, version=1))


@pytest.mark.parametrize(
    "node",
    [
        {"class": "Ledger", "attributes": {"marks": {"keys": [], "values": []}}},
        {"class": "Summarizer", "attributes": tamis.Summarizer().get_params() | {"merge": 1}},
        {"class": "Study", "attributes": {}},
    ],
    ids=["a part alone", "a method replaced", "no attributes"],
)
def test_an_incomplete_format_1_state_is_refused(tmp_path, node):
    assert is_refused(tmp_path / "state", sign({"root": {"node": 0}, "nodes": [node]}, version=1))


@pytest.mark.parametrize("version", [1, 2])
def test_deep_nesting_is_refused(tmp_path, version):
    assert is_refused(tmp_path / "state", sign(b"[" * 100_000 + b"]" * 100_000, version=version))
