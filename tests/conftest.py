"""Fixtures that run one test on both back ends, and that find the evaluation data."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from gramstream.kernels.places import as_array, cuda_problem, to_host

os.environ.setdefault("MPLBACKEND", "Agg")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (missing := cuda_problem()):
        pytest.skip(missing)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Each back end's name."""
    return request.param


@pytest.fixture(params=["small", "large"])
def any_storage(request, monkeypatch):
    """Runs a test on the CPU twice: as it is, and with every window treated as a large one."""
    if request.param == "large":
        if request.node.get_closest_marker("gpu"):
            pytest.skip("a GPU has one kind of storage")
        monkeypatch.setattr("gramstream.kernels.window.SMALL_WINDOW", 0)
        monkeypatch.setattr("gramstream.kernels.window.FEW_CHANNELS", 0)


@pytest.fixture
def move(device):
    """A function that copies a NumPy array to the back end under test."""
    if device == "cpu":
        return np.array
    from gramstream.kernels.cuda.toolkit import cuda

    return lambda array: cuda.to_device(
        np.array(array, order="F" if np.isfortran(np.asarray(array)) else "C")
    )


@pytest.fixture
def host():
    """A function that returns any result as a NumPy array."""
    return lambda array: to_host(as_array(array, "result"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of evaluation data."""
    if not os.environ.get("GRAMSTREAM_DATA"):
        pytest.skip("GRAMSTREAM_DATA does not name the evaluation data")
    return Path(os.environ["GRAMSTREAM_DATA"])


@pytest.fixture
def python(tmp_path):
    """A function that runs source code in a new process, and returns what it printed."""

    def run(source, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, script],
            env=os.environ | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def traffic(python, tmp_path):
    """A function that returns the stand-in driver's events for ``measured``, after ``setup``."""
    if not os.environ.get("CUDAEMU"):
        pytest.skip("needs the stand-in driver's statistics")

    def run(setup, measured):
        log = tmp_path / "events.jsonl"
        log.unlink(missing_ok=True)
        mark = f"cuda.synchronize(); print(len(open({str(log)!r}).readlines()))"
        start = "import numpy as np\nfrom gramstream.kernels.cuda.toolkit import cuda"
        parts = start, textwrap.dedent(setup), mark, textwrap.dedent(measured), mark
        first, last = map(int, python("\n".join(parts), CUDAEMU_STATS=str(log)).split()[-2:])
        return [json.loads(line) for line in log.read_text().splitlines()[first : last - 1]]

    return run
