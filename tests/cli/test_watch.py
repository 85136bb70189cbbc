import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

import tamis
from tamis.cli import main

pytestmark = pytest.mark.usefixtures("in_temporary_directory")


def create_lines(n, form="{:.3f},{:.3f}\n"):
    return "".join(form.format(*row) for row in np.random.default_rng(n).normal(size=(n, 2)))


def append_text(text, name="log.csv"):
    with open(name, "a") as file:
        file.write(text)


def restore_hangup_signal():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.


@contextmanager
def start_watch(*arguments):
    """The running command, and a function that waits for its next alert."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command, alerts = [sys.executable, "-m", "tamis", "watch", *arguments], queue.Queue()
    with subprocess.Popen(
        command, text=True, bufsize=1, preexec_fn=restore_hangup_signal, **pipes
    ) as process:
        threading.Thread(target=lambda: [*map(alerts.put, process.stdout)], daemon=True).start()
        try:
            yield process, lambda: json.loads(alerts.get(timeout=60))
        finally:
            process.kill()


def test_an_open_pipe_gets_alerts_and_survives_bad_lines():
    with start_watch() as (process, next_alert):
        process.stdin.write(create_lines(500, '{{"a": {:.3f}, "b": {:.3f}}}\n'))
        process.stdin.write('{"a": oops\n{"a": 0, "b": 0, "new": 1}\n{"a": 0.5, "b": 70}\n')
        alert = next_alert()
        assert (alert["tamis_row"], alert["b"], alert["tamis_reason"][:4]) == (501, 70, "b 70")
        process.stdin.close()
        assert process.wait(30) == 0
        messages = process.stderr.read()
    assert all(
        words in messages for words in ("Warming up", "line 501", "new", "502 rows: 1 alert")
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_file_is_followed_through_rotation_and_restart(number):
    append_text("a,b\n" + create_lines(600) + "0,50\n")
    with start_watch("log.csv", "--state", "s") as (process, next_alert):
        assert next_alert()["tamis_row"] == 600
        append_text(create_lines(99) + "6")
        time.sleep(0.1)
        append_text("0,0\n")
        assert next_alert()["a"] == 60
        os.rename("log.csv", "log.1")
        append_text(create_lines(50), "log.1")
        append_text("b,a\n" + create_lines(49) + "-70,0\n")
        assert next_alert()["tamis_row"] == 800
        with open("log.csv", "w") as file:
            file.write("a,b\n" + create_lines(199) + "-80,0\n")
        assert next_alert()["tamis_row"] == 1000
        assert main(["watch", "log.csv", "--state", "s"]) == 2
        while not os.path.exists("s"):
            time.sleep(0.05)
        assert len(tamis.summarize("s", 4).indices) == tamis.cluster("s", 4).k == 4
        process.send_signal(number)
        assert process.wait(30) == 0
    assert tamis.load("s").n_rows == 1001
    append_text(create_lines(99) + "0,900\n")
    with start_watch("log.csv", "--state", "s") as (process, next_alert):
        assert next_alert()["tamis_row"] == 1100


def test_a_restart_raises_the_alerts_of_an_unbroken_run(capsys):
    rows = [f"{a},{b}\n" for a, b in np.random.default_rng(0).standard_t(3, (4000, 2))]
    rows[900] = rows[1800] = rows[3500] = "1e9,0\n"
    append_text("".join(["a,b\n", *rows[:1777]]))
    assert main(["watch", "log.csv", "--no-follow", "--state", "s"]) == 0
    append_text("".join(rows[1777:]))
    assert main(["watch", "log.csv", "--no-follow", "--state", "s"]) == 0
    restarted_output = capsys.readouterr().out
    assert main(["watch", "log.csv", "--no-follow"]) == 0
    assert restarted_output == capsys.readouterr().out != ""


@pytest.mark.parametrize("has_header", [True, False])
def test_rotations_behind_a_stopped_process_lose_no_row(has_header):
    header = "a,b\n" * has_header
    append_text("a,b\n" + create_lines(600) + "0,50\n")
    with start_watch("log.csv") as (process, next_alert):
        assert next_alert()["tamis_row"] == 600
        process.send_signal(signal.SIGSTOP)
        for index in range(3):
            append_text(create_lines(99 - index) + f"{10 ** (2 + index)},0\n" + "0,0\n" * index)
            os.rename("log.csv", f"log.csv.{3 - index}")
            append_text(header)
        append_text(create_lines(60) + "0,-900\n")
        process.send_signal(signal.SIGCONT)
        assert [next_alert()["tamis_row"] for _ in range(4)] == [700, 799, 898, 961]


@pytest.mark.parametrize("start", ["\0" * 100_000, "5\n", "\0" * 5000 + "5\n"], ids=len)
def test_copytruncate_does_not_blind_the_watch(start):
    append_text("a,b\n" + create_lines(600) + "0,50\n")
    with start_watch("log.csv") as (_, next_alert):
        assert next_alert()["tamis_row"] == 600
        with open("log.csv", "w") as file:
            file.write(start + create_lines(99) + "70,0\n")
        alert = next_alert()
        assert (alert["tamis_row"], alert["a"]) == (700, 70)


def test_rows_are_still_compared_after_a_column_is_added(capsys):
    wider = create_lines(99, "{:.3f},{:.3f},new\n")
    append_text("a,b\n" + create_lines(600) + wider + "0,50,new\n")
    assert main(["watch", "log.csv", "--no-follow"]) == 0
    assert '"tamis_row": 699' in capsys.readouterr().out
