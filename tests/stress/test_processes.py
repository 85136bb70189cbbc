"""Signals, closed pipes, full disks, forks and threads."""

import errno
import io
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tamis
from tamis.cli import main
from tests.registry import groups

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")
COMMAND = [sys.executable, "-m", "tamis"]
X = groups(600)[0]
X[500, 0] = 50
LINES = "".join(",".join(map("{:.3f}".format, row)) + "\n" for row in X)


@pytest.fixture(autouse=True)
def create_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("a,b,c,d\n" + LINES)


def read_files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".lock"}


@pytest.mark.parametrize(
    "arguments",
    [
        "summarize --state s -o out.csv",
        "cluster -k 3 --labels out.csv",
        "outliers --scores out.csv",
        "series --scores out.csv",
        "report -o out.html",
    ],
)
def test_ctrl_c_on_an_open_pipe_is_quiet_and_changes_no_file(arguments):
    tamis.summarize("t.csv", state="s")
    Path("out.csv").write_text("kept")
    before = read_files()
    with subprocess.Popen(
        [*COMMAND, *arguments.split()],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        # More than a pipe holds, so that the command is reading by the time this returns.
        process.stdin.write(f"a,b,c,d\n{LINES * 20}".encode())
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert b"Traceback" not in process.stderr.read()
    assert read_files() == before


WRITING_COMMANDS = [
    "summarize t.csv -o out.csv",
    "summarize t.csv --state s",
    "cluster t.csv --labels out.parquet",
    "outliers t.csv --scores out.csv",
    "series t.csv --plot out.svg",
    "report t.csv -o out.html",
    "merge s -o out.tamis",
    "demo --report out.html",
]


@pytest.mark.parametrize("arguments", WRITING_COMMANDS)
def test_ctrl_c_while_a_file_is_written_keeps_the_old_one(arguments, monkeypatch):
    tamis.summarize(dict(zip("abcd", X.T, strict=True)), state="s")
    Path("out.csv").write_text("kept")
    before = read_files()

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    assert main(arguments.split()) == 130
    assert read_files() == before


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("then", ["[time.sleep(0.01) for _ in range(3000)]", "1 / 0"])
def test_a_signal_inside_a_callback_of_the_compiler_is_not_lost(then, name):
    script = f"""
import ctypes, signal, time, tamis.cli.app
def run(_):
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.{name}))()
    {then}
signal.signal(signal.SIGINT, signal.default_int_handler)
tamis.cli.app.run_app = run
tamis.cli.run_process()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (process.returncode, process.stderr) == (128 + signal.Signals[name], b"")


@pytest.mark.parametrize(
    ("name", "disposition", "expected_status", "new_files"),
    [
        ("SIGTERM", "SIG_DFL", 143, []),
        ("SIGHUP", "SIG_DFL", 129, []),
        ("SIGHUP", "SIG_IGN", 0, ["out.csv"]),
    ],
)
def test_termination_leaves_no_temporary_file(name, disposition, expected_status, new_files):
    """The signal arrives while the file is written, and again during the cleanup."""
    script = f"""
import os, signal, tamis.cli
def sync(_):
    try:
        signal.raise_signal(signal.{name})
    finally:
        signal.raise_signal(signal.{name})
        os.write(1, b"cleanup completed")
os.fsync = sync
signal.signal(signal.{name}, signal.{disposition})
tamis.cli.run_process()
"""
    arguments = ["summarize", "t.csv", "-o", "out.csv"]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert (process.returncode, process.stdout) == (expected_status, b"cleanup completed")
    assert b"Traceback" not in process.stderr
    assert sorted(os.listdir()) == [*new_files, "t.csv"]


class FullDiskFile(io.FileIO):
    def write(self, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("arguments", [*WRITING_COMMANDS, "watch t.csv --no-follow -o out.jsonl"])
def test_a_full_disk_is_named_with_the_file(arguments, monkeypatch, capsys):
    tamis.summarize(dict(zip("abcd", X.T, strict=True)), state="s")
    before = read_files()

    def open_on_full_disk(*arguments, **options):
        return io.BufferedWriter(FullDiskFile(*arguments, **options))

    monkeypatch.setattr("tamis.io.output_file.open", open_on_full_disk, raising=False)
    assert main(arguments.split()) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert message.startswith(f"tamis: {arguments.split()[-1]}: could not write")
    assert "the disk is full" in message
    assert {name: content for name, content in read_files().items() if content} == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", ["summarize t.csv", "watch t.csv --no-follow"])
def test_a_full_disk_behind_standard_output_is_named(arguments):
    with open("/dev/full", "wb") as full:
        process = subprocess.run(
            [*COMMAND, *arguments.split()], stdout=full, stderr=subprocess.PIPE
        )
    message = process.stderr.decode().splitlines()[-1]
    assert process.returncode == 2
    assert message.startswith("tamis: standard output: could not write")
    assert "the disk is full" in message


def test_a_full_disk_behind_the_spool_file_is_named(monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: FullDiskFile("spool", "w+"))
    with pytest.raises(tamis.InputError, match=r"^the spool file in .*the disk is full"):
        tamis.cluster(io.BytesIO(Path("t.csv").read_bytes()), 2, labels="out.csv")


def test_rows_on_a_socket_are_added_to_the_state():
    tamis.summarize("t.csv", state="s")
    sender, receiver = socket.socketpair()
    with sender, receiver:
        sender.sendall(b"a,b,c,d\n1.5,2,3,4\n5.5,6,7,8\n")
        sender.shutdown(socket.SHUT_WR)
        subprocess.run([*COMMAND, "summarize", "--state", "s"], stdin=receiver, check=True)
    assert tamis.load("s").n_rows == 602


@pytest.mark.parametrize(
    ("arguments", "saved_row_count"),
    [
        ("cluster t.csv -k 3 --state s", 600),
        ("outliers t.csv --state s", 600),
        ("series t.csv", 0),
        ("--help", 0),
    ],
)
def test_a_closed_pipe_is_quiet_and_loses_no_state(arguments, saved_row_count):
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*COMMAND, *arguments.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert process.returncode == 141
    assert b"Error" not in process.stderr
    assert not saved_row_count or tamis.load("s").n_rows == saved_row_count


def test_an_alert_that_met_a_closed_pipe_comes_after_a_restart(capsys):
    arguments = ["watch", "t.csv", "--no-follow", "--state", "s"]
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, main(arguments)) == (141, 0)
    assert '"tamis_row": 500' in capsys.readouterr().out
    assert tamis.load("s").n_rows == 600


def test_closed_standard_error_loses_no_output():
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run(
        [*COMMAND, "summarize", "t.csv"], stdout=subprocess.PIPE, stderr=writer
    )
    os.close(writer)
    assert (process.returncode, len(process.stdout.splitlines())) == (141, 21)


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_standard_stream_need_not_be_open(closed):
    process = subprocess.run(
        [*COMMAND, "summarize", "t.csv", "-o", "out.csv"],
        capture_output=True,
        preexec_fn=lambda: os.close(closed),
    )
    assert process.returncode == 0, process.stderr
    assert len(Path("out.csv").read_text().splitlines()) == 21


WORKLOADS = [
    lambda: tamis.summarize("t.csv", 5).indices,
    lambda: tamis.summarize(X, 5, goal="diverse").indices,
    lambda: tamis.cluster("t.csv").weights,
    lambda: tamis.outliers("t.csv").scores,
    lambda: tamis.series("t.csv").scores,
    lambda: tamis.KMedian(6, random_state=0).fit(X).predict(np.tile(X, (20, 1))),
    lambda: tamis.IDK(random_state=0).fit(X).score_samples(X),
]


def run_workload(index):
    return WORKLOADS[index % len(WORKLOADS)]().tolist()


@pytest.fixture
def expected(monkeypatch):
    """The results of one call after another, for which the pool of threads has been started."""
    monkeypatch.setenv("TAMIS_THREADS", "2")
    monkeypatch.setattr("tamis.compute.distances._CHUNK_WORK", 1 << 14)
    return list(map(run_workload, range(len(WORKLOADS))))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_its_parents_results(expected):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(run_workload, range(len(WORKLOADS))).get(120) == expected


def test_threads_get_the_results_of_one_call_after_another(expected):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_workload, range(4 * len(WORKLOADS)))) == 4 * expected


def test_threads_may_ask_one_estimator():
    for make, method in (tamis.KMedian, "predict"), (tamis.OutlierDetector, "score_samples"):
        alone, shared = (getattr(make(random_state=0).partial_fit(X), method) for _ in "ab")
        with ThreadPoolExecutor(4) as pool:
            np.testing.assert_array_equal(list(pool.map(shared, [X] * 8)), [alone(X)] * 8)


def test_threads_that_save_to_one_path_leave_a_whole_state():
    models = [tamis.Reservoir(5, random_state=0).fit(X[: 100 + n]) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda model: model.save("s"), models))
    assert tamis.load("s").n_samples_seen_ in range(100, 116)
    assert sorted(read_files()) == ["s", "t.csv"]
