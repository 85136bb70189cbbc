import errno
import itertools
import os
import random
import resource
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tamis
from tamis import kernels
from tamis.cli import main
from tamis.persistence import StateFile, read_state
from tests.persistence.signing import sign
from tests.registry import groups

X = np.abs(groups(400)[0])


@pytest.fixture
def state(tmp_path):
    tamis.Summarizer(3, random_state=0).partial_fit(X[:40]).save(path := tmp_path / "a.tamis")
    return path


def sign_format_1(header, blocks=b""):
    return sign(header, blocks, version=1)


def test_every_kind_of_value_survives_a_round_trip(tmp_path):
    plain = {
        "scalars": [None, True, 2**70, -0.5, np.inf, -np.inf, "\u00e9\n"],
        "reserved": {"$block": 0, "$float": "inf", "$dict": {"$dict": {}}},
    }
    arrays = [np.arange(6).reshape(2, 3).T, np.empty((0, 4), np.float32), np.array([True, False])]
    table = pa.table({"a": [1, None], "b": ["x", "y"]})
    StateFile(path := tmp_path / "state").write({"plain": plain, "arrays": arrays, "table": table})
    reader = read_state(path)
    assert reader.get_value("plain") == plain
    assert reader.get_value("table").equals(table)
    for loaded, array in zip(reader.get_value("arrays"), arrays, strict=True):
        np.testing.assert_array_equal(loaded, array, strict=True)
        assert loaded.flags.writeable


def test_a_shared_array_is_written_once(tmp_path):
    array = np.zeros(10_000)
    StateFile(path := tmp_path / "state").write({"arrays": [array] * 20})
    assert path.stat().st_size < 2 * array.nbytes


@pytest.mark.parametrize("value", [(1, 2), {1: 2}, np.array([None]), object()])
def test_other_values_are_refused_and_nothing_is_written(tmp_path, value):
    with pytest.raises(TypeError, match="a state cannot hold"):
        StateFile(tmp_path / "state").write({"value": value})
    assert not os.listdir(tmp_path)


def test_a_state_without_tables_does_not_import_pyarrow(state):
    script = (
        "import sys; from tamis.persistence import StateFile, read_state; "
        "StateFile(sys.argv[1]).write(read_state(sys.argv[1]).get_value('sketch')); "
        "assert 'pyarrow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, state], check=True)


@pytest.mark.parametrize(
    "model",
    [
        *(tamis.KMedian(3, algorithm=name) for name in ("stream", "lsearch", "primal-dual")),
        tamis.KMedian("auto", random_state=np.random.default_rng(0)),
        tamis.Summarizer(3, "diverse", metric="cosine", given=pd.DataFrame(X[:2])),
        tamis.Summarizer(3, "diverse", kernel=(kernels.Linear() * kernels.Chi2()).normalized()),
        tamis.SieveStreaming(3, tamis.LogDet(2 * kernels.ExpChi2() + kernels.Polynomial(2))),
        tamis.SieveStreaming(3, tamis.LogDet() + 2 * tamis.Exemplar()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_setting_can_be_saved(model, tmp_path):
    frame = pd.DataFrame(X, columns=[*"abcd"])
    model.fit(frame).save(tmp_path / "state")
    loaded = tamis.load(tmp_path / "state")
    name = "rows_" if hasattr(model, "rows_") else "cluster_centers_"
    for each in model, loaded:
        each.partial_fit(frame[:50])
    np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))


def test_a_users_function_is_refused_and_the_file_is_kept(state):
    before = state.read_bytes()
    model = tamis.Summarizer(3, "diverse", kernel=lambda A, B: A @ B.T).fit(X)
    with pytest.raises(tamis.InputError, match="holds no code"):
        model.save(state)
    assert state.read_bytes() == before


def test_any_damage_is_refused_by_name(state):
    content, rng = state.read_bytes(), random.Random(0)
    for offset in [*range(120), *rng.sample(range(len(content)), 200)]:
        flipped = (
            content[:offset]
            + bytes([content[offset] ^ 1 << rng.randrange(8)])
            + content[offset + 1 :]
        )
        for damaged in flipped, content[:offset], content + b"\0":
            state.write_bytes(damaged)
            with pytest.raises(tamis.InputError, match=r"a\.tamis: this"):
                tamis.load(state)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b\n1,2\n", "not a Tamis state"),
        (b'{"tamis_state": 3, "sha256": ""}\n', "newer format 3"),
        (sign({"root": {}, "blocks": []}, version=0), "damaged"),
        (sign({"root": {}, "blocks": [{"array": [0, 8], "dtype": "O", "shape": [1]}]}), "did not"),
        (sign({"root": {}, "blocks": [{"table": [0, 4]}]}, b"junk"), "did not write"),
        (sign({"root": {"rows": {"$block": 3}}, "blocks": []}), "did not write"),
        (sign({"root": 5, "blocks": []}), "did not write"),
        (sign([]), "did not write"),
        (
            sign_format_1({"root": 0, "nodes": [{"class": "os.system", "attributes": {}}]}),
            "did not write",
        ),
        (
            sign_format_1({"root": 0, "nodes": [{"array": [0, 8], "dtype": "O", "shape": [1]}]}),
            "did not",
        ),
        (
            sign_format_1({"root": 0, "nodes": [{"array": [0, 8], "dtype": "<f8", "shape": [9]}]}),
            "did not",
        ),
        (sign_format_1({"root": 0, "nodes": [{"table": [0, 4]}]}, b"junk"), "did not write"),
        (sign_format_1({"root": {"node": 3}, "nodes": []}), "did not write"),
        (sign_format_1({"root": 5, "nodes": []}), "did not write"),
        (sign_format_1([]), "did not write"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_and_left_alone(state, content, cause):
    state.write_bytes(content)
    for use in tamis.load, lambda path: tamis.summarize(X, 3, state=path):
        with pytest.raises(tamis.InputError, match=cause):
            use(state)
    assert state.read_bytes() == content


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_the_last_good_state(state):
    before, limits = state.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    model, handler = tamis.load(state).partial_fit(X), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
    try:
        with pytest.raises(tamis.InputError, match="could not write"):
            model.save(state)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (os.listdir(state.parent), state.read_bytes()) == ([state.name], before)


def test_a_state_in_use_is_not_written(state):
    with StateFile(state).locked():
        for use in tamis.load(state).save, lambda path: tamis.summarize(X, 3, state=path):
            with pytest.raises(tamis.InputError, match="another process"):
                use(state)
    assert tamis.load(state).n_samples_seen_ == 40


def test_a_state_is_not_merged_with_itself(state, capsys):
    twice = [str(state), f"{state.parent}/./{state.name}"]
    assert main(["merge", *twice, "-o", str(state.with_name("out"))]) == 2
    assert "named twice" in capsys.readouterr().err


def test_a_state_never_replaces_other_data(state, capsys):
    data_path = state.with_name("data.csv")
    data_path.write_text("a,b\n1,2\n")
    tamis.summarize(X, 3, state=(command_state := state.with_name("b.tamis")))
    for source in state, command_state:
        with pytest.raises(tamis.InputError, match=r"data\.csv: this is not a Tamis state"):
            tamis.load(source).save(data_path)
        assert main(["merge", str(source), "-o", str(data_path)]) == 2
    assert data_path.read_text() == "a,b\n1,2\n"
    data_path.write_text("")
    tamis.load(state).save(data_path)
    assert tamis.load(data_path).n_samples_seen_ == 40


def simulate_sharing_violations(monkeypatch, target, function, count):
    """Make the first `count` calls of `target` fail as they do on Windows."""
    calls = itertools.count()

    def call_or_fail(*arguments):
        if next(calls) < count:
            raise PermissionError(errno.EACCES, "Access is denied")
        return function(*arguments)

    monkeypatch.setattr(target, call_or_fail, raising=False)
    monkeypatch.setattr("time.sleep", lambda _: None)


def test_replacing_and_reading_are_retried_while_the_file_is_open(state, monkeypatch):
    model = tamis.load(state).partial_fit(X[:10])
    simulate_sharing_violations(monkeypatch, "os.replace", os.replace, 5)
    model.save(state)
    simulate_sharing_violations(monkeypatch, "tamis.persistence.file.open", open, 5)
    assert tamis.load(state).n_samples_seen_ == 50


def test_a_file_that_stays_open_is_an_error_and_is_kept(state, monkeypatch):
    model, before = tamis.load(state).partial_fit(X[:10]), state.read_bytes()
    simulate_sharing_violations(monkeypatch, "os.replace", os.replace, 1000)
    with pytest.raises(tamis.InputError, match=r"a\.tamis: could not write: Access is denied"):
        model.save(state)
    assert (os.listdir(state.parent), state.read_bytes()) == ([state.name], before)
