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
    "gram_column": "from gramstream.kernels import gram_column\ngram_column(X, X[0])",
    "StreamingDMD": "from gramstream import dmd\nnext(dmd.StreamingDMD(20, 3).scan(X, 0)).eigs",
    "DMD": "from gramstream.dmd import DMD\nDMD(3).fit(X.T).modes",
    "GPCA": "from gramstream.gpca import GPCA\nGPCA(2).fit(X[:3].T)",
    "DynamicGPCA": "from gramstream.gpca import DynamicGPCA\nDynamicGPCA(2).partial_fit(X[:3].T)",
    "SwitchedARX": "from gramstream.gpca import SwitchedARX\nSwitchedARX(1, 1, 1).fit(X[0], X[1])",
    "segment_shots": "from gramstream import gpca\ngpca.segment_shots(X.reshape(20, 10, 10))",
    "BackgroundSubtractor": "from gramstream import dmd\ndmd.BackgroundSubtractor().apply(X)",
}


class WarmCache:
    params = [list(FIRST_RESULTS)]
    param_names = ["name"]
    timeout = 600

    def track_time_over_trivial(self, name):
        data = "import numpy as np\nX = np.random.default_rng(0).random((20, 100))\n"
        with tempfile.TemporaryDirectory() as folder:

            def process(name, source):
                (script := Path(folder, name)).write_text(source)
                return lambda: subprocess.run([sys.executable, script], check=True)

            return 1 / speedup(
                process("ours.py", data + FIRST_RESULTS[name]), process("trivial.py", TRIVIAL), 1
            )

    track_time_over_trivial.unit = "ratio"
