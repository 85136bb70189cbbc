"""No output is more readable than its sources."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tamis
from tamis.cli import main
from tamis.io.output_file import OutputFile

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
needs_root = pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="changes a file's group")
X = np.random.default_rng(0).normal(size=(600, 2))
X[500, 0] = 50
OTHER_GROUP_ID = 54321


@pytest.fixture(autouse=True)
def create_source(in_temporary_directory):
    previous_umask = os.umask(0o022)
    np.savetxt("t.csv", X, "%.3f", ",", header="a,b", comments="")
    yield
    os.umask(previous_umask)


def get_mode(path):
    return os.stat(path).st_mode & 0o777


def write_output(*sources, path="out"):
    """Return the mode of an output, which its temporary file must have had from the start."""
    file = OutputFile(path)
    file.refuse_inputs(sources)
    with file.open_atomic() as stream:
        temporary_mode = get_mode(stream.fileno())
    assert get_mode(path) == temporary_mode
    return temporary_mode


@pytest.mark.parametrize(
    ("source_mode", "expected"),
    [
        (0o644, 0o644),
        (0o666, 0o644),
        (0o640, 0o640),
        (0o600, 0o600),
        (0o400, 0o600),
        (0o604, 0o600),
    ],
)
def test_the_strictest_source_limits_the_mode(source_mode, expected):
    os.chmod(shutil.copy("t.csv", "other.csv"), source_mode)
    assert write_output("t.csv", "other.csv") == expected


@pytest.mark.parametrize("existing_mode", [None, 0o666])
def test_the_temporary_file_is_created_private(monkeypatch, existing_mode):
    os.chmod("t.csv", 0o600)
    if existing_mode:
        os.chmod(shutil.copy("t.csv", "out"), existing_mode)
    monkeypatch.setattr(os, "fchmod", lambda *_: None)
    assert write_output("t.csv") == 0o600


@pytest.mark.parametrize(
    ("source_mode", "existing_mode", "expected"),
    [(0o600, 0o666, 0o600), (0o640, 0o664, 0o660), (0o644, 0o600, 0o600), (0o644, 0o664, 0o664)],
)
def test_an_existing_output_is_narrowed_and_never_widened(source_mode, existing_mode, expected):
    os.chmod("t.csv", source_mode)
    os.chmod(shutil.copy("t.csv", "out"), existing_mode)
    assert write_output("t.csv") == expected


@needs_root
def test_another_group_gets_no_access():
    os.chown("t.csv", -1, OTHER_GROUP_ID)
    os.chmod("t.csv", 0o640)
    assert write_output("t.csv") == 0o600
    os.mkdir("team")
    os.chown("team", -1, OTHER_GROUP_ID)
    os.chmod("team", 0o2775)
    assert write_output("t.csv", path="team/out") == 0o640


@needs_root
def test_a_replaced_file_keeps_its_group():
    os.chown(shutil.copy("t.csv", "out"), -1, OTHER_GROUP_ID)
    os.chmod("out", 0o640)
    assert (write_output("t.csv"), os.stat("out").st_gid) == (0o640, OTHER_GROUP_ID)


@pytest.mark.parametrize(
    ("directory_mode", "expected"), [(0o700, 0o600), (0o750, 0o640), (0o711, 0o644)]
)
def test_a_private_directory_restricts_outputs_outside_it(directory_mode, expected):
    os.makedirs("private/nested")
    os.chmod("private", directory_mode)
    os.symlink(shutil.move("t.csv", "private/nested"), "link.csv")
    assert write_output("link.csv") == expected
    assert write_output("link.csv", path="private/out") == 0o644
    with open("link.csv") as file:
        assert sys.platform != "linux" or write_output(file.fileno(), path="second") == expected


def test_a_pipe_or_a_missing_file_restricts_nothing():
    reader, writer = os.pipe()
    assert write_output(reader, f"/dev/fd/{reader}", "missing") == 0o644
    os.close(reader)
    os.close(writer)


def test_the_temporary_directory_is_private():
    os.chmod("t.csv", 0o600)
    file = OutputFile("out")
    file.refuse_inputs(["t.csv"])
    with file.create_temporary_directory() as directory:
        assert get_mode(directory) == 0o700
    assert os.listdir() == ["t.csv"]


@pytest.mark.parametrize(
    "arguments",
    [
        "summarize t.csv --state out.tamis -o out.csv",
        "cluster t.csv -k 2 --labels out.parquet",
        "outliers t.csv --scores out.jsonl",
        "series t.csv --plot out.svg",
        "report t.csv -o out.html",
        "watch t.csv --no-follow --state out.tamis -o out.jsonl",
        "summarize public.csv --given t.csv --state out.tamis -o out.csv",
    ],
)
def test_every_output_of_a_private_file_is_private(arguments):
    shutil.copy("t.csv", "public.csv")
    os.chmod("t.csv", 0o600)
    assert main(arguments.split()) == 0
    assert {get_mode(name) for name in arguments.split() if name.startswith("out.")} == {0o600}


def test_an_existing_alert_log_is_narrowed():
    os.chmod("t.csv", 0o600)
    Path("out.jsonl").write_text("{}\n")
    assert main(["watch", "t.csv", "--no-follow", "-o", "out.jsonl"]) == 0
    assert get_mode("out.jsonl") == 0o600
    assert Path("out.jsonl").read_text().startswith('{}\n{"tamis_row"')


def test_standard_input_from_a_private_file_gives_private_outputs():
    os.chmod("t.csv", 0o600)
    arguments = ["summarize", "-o", "out.csv", "--state", "out.tamis"]
    with open("t.csv") as file:
        subprocess.run([sys.executable, "-m", "tamis", *arguments], stdin=file, check=True)
    assert {get_mode(name) for name in os.listdir() if name.startswith("out.")} == {0o600}


def test_an_open_private_file_gives_private_outputs():
    os.chmod("t.csv", 0o600)
    with open("t.csv", "rb") as file:
        tamis.cluster(file, 2, state="out.tamis", labels="out.csv")
    assert get_mode("out.tamis") == get_mode("out.csv") == 0o600


@pytest.mark.parametrize(
    "arguments",
    [
        "summarize private.tamis -o out.csv",
        "summarize t.csv --state private.tamis -o out.csv",
        "merge public.tamis private.tamis -o out.tamis",
    ],
)
def test_outputs_of_a_private_state_are_private(arguments):
    for name, rows in ("public.tamis", X[:300]), ("private.tamis", X[300:]):
        tamis.summarize(dict(zip("ab", rows.T, strict=True)), state=name)
    os.chmod("private.tamis", 0o600)
    assert main(arguments.split()) == 0
    assert get_mode(arguments.split()[-1]) == get_mode("private.tamis") == 0o600


@pytest.mark.parametrize(
    "save_state",
    [
        lambda rows, path: tamis.Reservoir(3).fit(rows).save(path),
        lambda rows, path: tamis.summarize(rows, state=path),
    ],
)
def test_a_loaded_or_merged_private_state_is_saved_private(save_state):
    save_state(X[:300], "public")
    save_state(X[300:], "private")
    os.chmod("private", 0o600)
    tamis.load("public").save("public_copy")
    tamis.load("private").save("private_copy")
    tamis.load("public").merge(tamis.load("private")).save("merged")
    assert [*map(get_mode, ["public_copy", "private_copy", "merged"])] == [0o644, 0o600, 0o600]
