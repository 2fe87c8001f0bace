"""Run the GPU tests and every topic's GPU benchmarks, and write one table. It needs no asv."""

import argparse
import importlib
import math
import pkgutil
import subprocess
import sys
import time
import traceback
from pathlib import Path

import numpy as np

from gramstream.cli.validate import versions
from gramstream.kernels.files import replacing
from gramstream.kernels.places import cuda_problem

from . import benchmarks
from .benchmarks.common import EMULATED, gpu_seconds

TEST_SECONDS = 240


def run_tests():
    """Return whether the GPU tests passed, and pytest's last line."""
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu"]
    if importlib.util.find_spec("xdist"):  # most of the time goes to compiling
        command += ["-n", "auto", "--maxprocesses", "8"]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=None if EMULATED else TEST_SECONDS
        )
    except subprocess.TimeoutExpired:
        return False, f"not finished after {TEST_SECONDS} s"
    if done.returncode:
        print(done.stdout[-6000:], done.stderr[-2000:], file=sys.stderr)
    return not done.returncode, (done.stdout.strip().splitlines() or ["pytest did not run"])[-1]


def copy_bandwidth():
    """Return the bytes a second that a copy on the device reads and writes."""
    from gramstream.kernels.cuda.queue import Queue

    queue, size = Queue.default(), 1 << (12 if EMULATED else 30)
    source, target = (queue.zeros((size,), np.uint8) for _ in range(2))
    return 2 * size / gpu_seconds(lambda: queue.copy(source, target))


def line(row):
    if math.isnan(row.value):
        return f"| {row.work} | not measured | {row.target or ''} | |"
    verdict = "" if row.target is None else "met" if row.value >= row.target else "missed"
    value = f"{row.value:,.0f}" if row.value >= 100 else f"{row.value:.3g}"
    return f"| {row.work} | {value} {row.unit} | {row.target or ''} | {verdict} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--no-tests", action="store_true")
    args, started = parser.parse_args(), time.monotonic()
    if missing := cuda_problem():
        sys.exit(f"the GPU report needs a GPU: {missing}")
    from gramstream.kernels.cuda.toolkit import device_name

    passed, tests = (True, "not run") if args.no_tests else run_tests()
    bandwidth = copy_bandwidth()
    lines = [
        "| Item | Result | Target | |",
        "|---|---|---|---|",
        f"| Card | {device_name()} | | |",
        f"| Versions | {versions()} | | |",
        f"| GPU tests | {tests} | | |",
        line(benchmarks.common.Row("Copy bandwidth, read and written", bandwidth / 1e9, "GB/s")),
    ]
    print(*lines, sep="\n", flush=True)
    for topic in pkgutil.iter_modules(benchmarks.__path__):
        try:
            module = importlib.import_module(f"{benchmarks.__name__}.{topic.name}")
            for row in module.gpu_rows(bandwidth) if hasattr(module, "gpu_rows") else ():
                lines.append(line(row))
                print(lines[-1], flush=True)
        except Exception as error:  # one topic's fault must not cost the other figures
            traceback.print_exc()
            passed = False
            lines.append(f"| {topic.name} | failed: {type(error).__name__} | | |")
    with replacing(args.output) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"wrote {args.output} after {time.monotonic() - started:.0f} s")
    sys.exit(int(not passed))


if __name__ == "__main__":
    main()
