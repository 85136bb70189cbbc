"""Tamis runs outside the checkout, however it was installed. Nothing here uses the network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]
OFFLINE_FLAGS = ["--no-deps", "--no-index", "--no-build-isolation"]
ONE_LOOP = """
import numpy as np
from tamis.compute import normalize_rows
print(normalize_rows(np.array([[0.0, 2.0]])).tolist())
"""


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert process.returncode == 0, process.stderr
    return process.stdout + process.stderr


def run_installed(site, *arguments, **variables):
    """Run Python outside the checkout, on the copy of Tamis in `site`."""
    options = {"cwd": site.parent, "env": {**os.environ, "PYTHONPATH": str(site), **variables}}
    assert str(site) in run(sys.executable, "-c", "import tamis; print(tamis.__file__)", **options)
    return run(sys.executable, *arguments, **options)


def list_files(package):
    found = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in found if path.is_file()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "src", directory / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, directory)
    return directory


def test_a_read_only_wheel_runs_the_demo_without_any_cache_directory(project, tmp_path):
    site = tmp_path / "site"
    run(*PIP, "wheel", *OFFLINE_FLAGS, "--wheel-dir", tmp_path, project)
    run(*PIP, "install", *OFFLINE_FLAGS, "--no-compile", "--target", site, *tmp_path.glob("*.whl"))
    assert list_files(site / "tamis") == list_files(project / "src/tamis")

    # Permissions do not stop root, but a file in a directory's place stops everyone.
    (blocked := tmp_path / "blocked").touch()
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    paths = [site, *site.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        assert "tamis summarize" in run_installed(site, site / "bin/tamis", "demo", **homes)
    finally:
        for path in paths:
            path.chmod(0o755)
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_an_install_from_a_git_url_runs_and_caches_its_loops(project, tmp_path):
    site, clone = tmp_path / "site", shutil.copytree(project, tmp_path / "clone")
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    plain["GIT_CONFIG_GLOBAL"] = os.devnull
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run("git", *step, cwd=clone, env=plain)
    run(*PIP, "install", *OFFLINE_FLAGS, "--target", site, f"git+{clone.as_uri()}", env=plain)
    assert list_files(site / "tamis") == list_files(project / "src/tamis")
    assert "summarize" in run_installed(site, "-m", "tamis", "--help")
    assert "[[0.0, 1.0, 0.0]]" in run_installed(site, "-c", ONE_LOOP, NUMBA_CACHE_DIR="")
    assert list(site.rglob("*.nbi"))
