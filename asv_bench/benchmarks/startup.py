"""Import and a first result in a new process, beside one trivial cached numba function."""

import subprocess
import sys
import tempfile
from pathlib import Path

from .common import speedup

TRIVIAL = """
import numba, numpy as np
@numba.njit(cache=True)
def total(x):
    return x.sum()
total(np.ones(3))
"""
FIRST_RESULTS = {
    "kernels": "from gramstream.kernels import gram_column\ngram_column(X, X[0])",
    "dmd": "from gramstream.dmd import StreamingDMD\nnext(StreamingDMD(20, 3).scan(X, 0)).eigs",
    "gpca": "from gramstream.gpca import GPCA\nGPCA(2).fit(X[:3].T)",
}


class WarmCache:
    params = [list(FIRST_RESULTS)]
    param_names = ["package"]

    def track_time_over_trivial(self, package):
        data = "import numpy as np\nX = np.random.default_rng(0).random((20, 100))\n"
        with tempfile.TemporaryDirectory() as folder:

            def process(name, source):
                (script := Path(folder, name)).write_text(source)
                return lambda: subprocess.run([sys.executable, script], check=True)

            return 1 / speedup(
                process("ours.py", data + FIRST_RESULTS[package]), process("trivial.py", TRIVIAL), 1
            )

    track_time_over_trivial.unit = "ratio"
