"""Large cells and wide rows stay within a budget in bytes."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc"),
    pytest.mark.usefixtures("in_temporary_directory"),
]
MAX_BYTES = 10**9


def create_long_cells(rng):
    with open("in.csv", "w") as file:
        file.write("x,y,text\n")
        for index, (x, y) in enumerate(rng.normal(size=(20_000, 2))):
            file.write(f"{x:.3f},{y:.3f},{index} {'long text ' * 5000}\n")
    return "in.csv"


def create_label_columns(rng):
    labels = np.array([f"label{index}" for index in range(20)])
    pd.DataFrame(rng.choice(labels, (3000, 2000))).add_prefix("c").to_csv("in.csv", index=False)
    return "in.csv"


def create_numeric_columns(rng):
    header = ",".join(f"c{index}" for index in range(20_000))
    np.savetxt("in.csv", rng.normal(size=(1000, 20_000)), "%.3f", ",", header=header, comments="")
    return "in.csv"


def create_sparse_matrix(rng):
    sparse.save_npz("in.npz", sparse.random(2000, 100_000, 0.001, "csr", random_state=rng))
    return "in.npz"


def print_peak_bytes(path):
    import re

    import tamis

    if path.endswith(".npz"):
        from scipy import sparse

        path = sparse.load_npz(path)
    assert len(tamis.summarize(path).indices) == 20
    with open("/proc/self/status") as status:
        print(1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]))


@pytest.mark.parametrize(
    "create_input",
    [
        create_long_cells,
        create_label_columns,
        create_sparse_matrix,
        pytest.param(
            create_numeric_columns,
            marks=pytest.mark.xfail(reason="Arrow's per-column overhead brings this to 1.2 GB"),
        ),
    ],
)
def test_the_summary_stays_under_a_gigabyte(create_input, tmp_path, monkeypatch):
    monkeypatch.setenv("TAMIS_THREADS", "2")
    path = create_input(np.random.default_rng(0))
    script = f"{inspect.getsource(print_peak_bytes)}\nprint_peak_bytes({path!r})"
    peak_bytes = int(subprocess.check_output([sys.executable, "-c", script]))
    (tmp_path / path).unlink()
    assert peak_bytes < MAX_BYTES
