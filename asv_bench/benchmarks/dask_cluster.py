"""Batch DMD beside Dask's SVD, on two worker processes that hold 1,000,000 x 60 values."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from gramstream.dmd import DMD

from .batch import flow
from .common import requires, speedup


def compare():
    """Return the speedup. Both sides leave the modes on the workers."""
    import dask.array as da
    from dask import delayed
    from distributed import Client, wait

    def by_dask_svd():
        U, s, Vh = da.linalg.svd(X[:, :-1])
        image = X[:, 1:] @ (Vh[:10].T / s[:10])
        image, operator = client.persist([image, U[:, :10].T @ image])  # one SVD serves both
        wait((image @ np.linalg.eig(operator.compute())[1]).persist())

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, **options) as client:
        shape = 125_000, 60
        blocks = [da.from_delayed(delayed(flow)(*shape), shape, float) for _ in range(8)]
        X = da.concatenate(blocks).persist()
        return speedup(lambda: wait(DMD(10).fit(X).modes.persist()), by_dask_svd, 1)


class Cluster:
    def setup(self):
        requires("distributed")

    def track_speedup_over_dask_svd(self):
        # Workers hang when they are spawned from asv's own process.
        command = [sys.executable, "-m", "benchmarks.dask_cluster"]
        return float(subprocess.check_output(command, cwd=Path(__file__).parent.parent))

    track_speedup_over_dask_svd.unit = "ratio"


if __name__ == "__main__":
    print(compare())
