"""The disk cache of kernels, on a package of two small ones."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from fastfilter.kernels import jit, pipeline

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

CALLEE = "from .jit import subkernel\n@subkernel\ndef inner(): return {}\n"
CALLER = """
from .callee import inner
from .jit import kernel
@kernel
def outer(): return inner()
"""
CALL = "from kernels.caller import outer; print(outer(), len(outer.stats.cache_hits))"


@pytest.fixture
def kernels(tmp_path: Path) -> Path:
    folder = tmp_path / "kernels"
    folder.mkdir()
    for module in (jit, pipeline):
        shutil.copy(module.__file__, folder)
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


def value_and_cache_hits(kernels: Path, before: str = "") -> tuple[int, ...]:
    environment = os.environ | {
        "NUMBA_CACHE_DIR": "",
        "XDG_CACHE_HOME": str(kernels.parent / "user"),
    }
    command = [sys.executable, "-B", "-c", before + CALL]
    return tuple(
        map(int, subprocess.check_output(command, cwd=kernels.parent, env=environment).split())
    )


def test_an_edit_to_a_callee_replaces_its_cached_callers(kernels: Path) -> None:
    assert value_and_cache_hits(kernels) == (1, 0)
    (kernels / "callee.py").write_text(CALLEE.format(2))
    assert value_and_cache_hits(kernels) == (2, 0)
    (kernels / "caller.py").write_text("\n" + CALLER)  # numba names its files by line
    assert value_and_cache_hits(kernels) == (2, 0)
    assert sorted(file.suffix for file in kernels.glob("__pycache__/*")) == [".nbc", ".nbi"]


def test_the_cache_survives_a_copy_with_new_time_stamps(kernels: Path, tmp_path: Path) -> None:
    assert value_and_cache_hits(kernels) == (1, 0)
    copy = shutil.copytree(kernels, tmp_path / "image" / "kernels", copy_function=shutil.copyfile)
    assert value_and_cache_hits(copy) == (1, 1)


@pytest.mark.parametrize("unwritable", ["__pycache__", ""], ids=["the package", "every folder"])
def test_a_read_only_install_starts_warm(kernels: Path, unwritable: str) -> None:
    assert value_and_cache_hits(kernels) == (1, 0)
    # Permissions do not bind root, so refuse numba's own test of a folder.
    refuse = f"""
import tempfile
def refuse(dir, allow=tempfile.TemporaryFile):
    if {unwritable!r} in dir: raise PermissionError
    return allow(dir=dir)
tempfile.TemporaryFile = refuse
"""
    assert value_and_cache_hits(kernels, refuse) == (1, 1)
