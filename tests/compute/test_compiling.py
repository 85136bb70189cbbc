import shutil
import subprocess
import sys

import numba
import pytest

from tamis.compute import jit, lanes

HELPER = "from tamis.compute.compiling import jit_inline\n@jit_inline\ndef value(): return {}\n"
LOOP = "from helper import value\nfrom tamis.compute import jit\n@jit\ndef loop(): return value()\n"


def test_the_cache_notices_an_edit_to_a_helper_in_another_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "user.py").write_text(LOOP)
    command = [sys.executable, "-B", "-c", "import user; print(user.loop())"]
    for value in (1, 2):
        (tmp_path / "helper.py").write_text(HELPER.format(value))
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value
    assert list(tmp_path.rglob("*.nbi"))


def create_loop():
    """Return a new dispatcher of one function, as a new process has it."""

    def double_value(value):
        return 2 * value

    return jit(double_value)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    assert create_loop()(2) == 4
    return tmp_path / "cache"


def is_loaded_from_cache():
    loop = create_loop()
    assert loop(2) == 4
    return bool(loop.stats.cache_hits)


@pytest.mark.parametrize(("name", "value"), [("WIDTH", 32), ("CPU_FEATURES", "+other")])
def test_another_target_has_its_own_cache_entry(cache_directory, monkeypatch, name, value):
    assert is_loaded_from_cache()
    monkeypatch.setattr(lanes, name, value)
    assert not is_loaded_from_cache()


def test_a_generic_target_has_the_same_width_on_every_host(monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    script = "from tamis.compute.lanes import WIDTH; print(WIDTH)"
    assert int(subprocess.check_output([sys.executable, "-c", script])) == 64


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:100] + bytes(len(content) - 200) + content[-100:],
    ],
    ids=["empty", "truncated", "zeroed"],
)
def test_a_damaged_cache_file_is_rebuilt(cache_directory, suffix, damage):
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert not is_loaded_from_cache()
    assert is_loaded_from_cache()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_an_unwritable_cache_file_is_bypassed(cache_directory, suffix):
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.unlink()
    path.mkdir()  # Permissions do not apply to root.
    assert not is_loaded_from_cache()


def test_a_cache_directory_that_becomes_unwritable_is_bypassed(cache_directory):
    loop = create_loop()
    shutil.rmtree(cache_directory)
    cache_directory.touch()
    assert loop(2) == 4


def test_the_data_file_of_another_signature_is_not_loaded(cache_directory):
    assert create_loop()(0.25) == 0.5
    integer_path, float_path = sorted(cache_directory.rglob("*.nbc"))
    shutil.copy(integer_path, float_path)
    assert create_loop()(0.25) == 0.5
