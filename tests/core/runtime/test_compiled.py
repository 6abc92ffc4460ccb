import os
import pty
import subprocess
import sys

import numpy as np
import pytest

from forewarn.core.runtime.compiled import Ints, bound, kernel

KERNEL = """
from factor import FACTOR
from forewarn.core.runtime.compiled import kernel

@kernel
def scaled(number: int) -> int:
    return number * FACTOR

print(scaled(3), "loaded" if scaled.stats.cache_hits else "compiled")
"""


@pytest.fixture
def start(tmp_path):
    (sources := tmp_path / "sources").mkdir()
    (sources / "scaling.py").write_text(KERNEL)

    def run(factor=2, cache=tmp_path / "cache", stderr=None):
        (sources / "factor.py").write_text(f"FACTOR = {factor}")
        environment = os.environ | {"CACHE_DIRECTORY": str(cache)}
        command = [sys.executable, "-B", sources / "scaling.py"]
        return subprocess.check_output(command, env=environment, text=True, stderr=stderr).strip()

    return run


def test_a_kernel_is_compiled_once_and_again_when_a_file_beside_it_changes(start):
    assert [start(), start(), start(factor=5)] == ["6 compiled", "6 loaded", "15 compiled"]


def test_all_the_kernels_of_packages_are_compiled_in_a_child(tmp_path):
    sources = {"factor": "FACTOR = 2", "outer/one": KERNEL + "import inner.one"}
    for name, text in (sources | {"inner/one": KERNEL, "inner/two": KERNEL}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.py").write_text(text)
    places = {"CACHE_DIRECTORY": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", "import outer.one, inner.two"]
    assert subprocess.check_output(command, env=os.environ | places, text=True) == "6 loaded\n" * 3


def test_a_second_installation_of_the_same_sources_is_compiled_in_a_child_too(tmp_path):
    for place in (tmp_path / "first", tmp_path / "second"):
        (place / "outer").mkdir(parents=True)
        (place / "factor.py").write_text("FACTOR = 2")
        (place / "outer/one.py").write_text(KERNEL)
        places = {"CACHE_DIRECTORY": str(tmp_path / "cache"), "PYTHONPATH": str(place)}
        command = [sys.executable, "-c", "import outer.one"]
        assert subprocess.check_output(command, env=os.environ | places, text=True) == "6 loaded\n"


def test_kernels_are_compiled_in_a_child_again_after_an_upgrade_of_numba(tmp_path):
    (tmp_path / "outer").mkdir()
    (tmp_path / "outer/one.py").write_text(KERNEL)
    places = {"CACHE_DIRECTORY": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}
    (tmp_path / "outer/__init__.py").write_text("import factor")
    for patch in ("", ".1"):
        upgrade = f"import numba; numba.__version__ += {patch!r}"
        (tmp_path / "factor.py").write_text(f"{upgrade}; FACTOR = 2")
        command = [sys.executable, "-B", "-c", "import outer.one"]
        assert subprocess.check_output(command, env=os.environ | places, text=True) == "6 loaded\n"


def test_kernels_are_cached_though_no_child_can_be_started(tmp_path):
    (tmp_path / "factor.py").write_text("FACTOR = 2")
    (tmp_path / "outer").mkdir()
    (tmp_path / "outer/one.py").write_text(KERNEL)
    places = {"CACHE_DIRECTORY": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", "import sys; sys.executable += '-gone'; import outer.one"]
    said = [subprocess.check_output(command, env=os.environ | places, text=True) for _ in range(2)]
    assert said == ["6 compiled\n", "6 loaded\n"]


def test_a_cache_that_was_cut_short_is_thrown_away(start, tmp_path):
    start()
    (index,) = (tmp_path / "cache").rglob("*.nbi")
    index.write_bytes(b"")
    assert start() == "6 compiled" and not index.exists()


def test_kernels_run_where_nothing_can_be_cached(start, tmp_path):
    assert start(cache=tmp_path / "sources/scaling.py/cache") == "6 compiled"
    assert not list(tmp_path.rglob("*.nbi"))


def test_only_a_terminal_is_told_why_a_start_is_slow(start, tmp_path):
    nowhere = tmp_path / "sources/scaling.py/cache"
    screen, terminal = pty.openpty()
    for options in ({}, {}, {"cache": nowhere}):
        start(stderr=terminal, **options)
    first, uncached = os.read(screen, 4096).decode().splitlines()
    os.close(screen), os.close(terminal)
    assert "the first time only" in first and "XDG_CACHE_HOME" in uncached
    assert start(cache=nowhere, stderr=subprocess.STDOUT) == "6 compiled"


def test_a_bound_kernel_refuses_arrays_of_another_type():
    @kernel
    def add(numbers: Ints, amount: int) -> None:
        numbers[0] += amount

    bound(add, numbers := np.zeros(1, np.int64))(5)
    assert numbers[0] == 5
    with pytest.raises(TypeError, match="add takes"):
        bound(add, np.zeros(1, np.float64))
