"""Print what every CUDA kernel requests and compiles to, for the cases of `benchmarks.limits`.

It needs no GPU, but a stand-in for the driver that appends a line of JSON for each launch to the
file that ``CUDAEMU_STATS`` names; docs/limits.md lists the fields. With ``nvdisasm`` on the path,
it also reads each kernel's machine code.
"""

import argparse
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from gramstream.kernels.cuda import driver
from gramstream.kernels.cuda.queue import Queue

from .benchmarks.limits import BYTES, CASES

COLUMNS = (
    "Case and kernel",
    "Blocks × threads",
    "Registers",
    "Local bytes",
    "Bytes requested",
    "Coalescing",
    "Instructions",
    "Float64",
    "Atomics",
    "Widest load",
    "Calls in loops",
)


def launches(work, log):
    """Return the statistics, kernel and signature of each launch of the call."""
    queue = Queue.default()
    queue.synchronize()
    start = log.stat().st_size
    with mock.patch.object(driver, "launch", wraps=driver.launch) as launch:
        work.call()
    queue.synchronize()
    events = map(json.loads, log.read_bytes()[start:].splitlines())
    found = {}
    for event, call in zip(
        (event for event in events if event["event"] == "launch"),
        launch.call_args_list,
        strict=True,
    ):
        key = call.args[0], driver.signature_of(call.args[-1])
        if (first := found.setdefault(key, event)) is not event:
            for field in "bytes_read", "bytes_written", "instructions", "f64_instructions":
                first[field] += event[field]
    return [(event, *key) for key, event in found.items()]


def machine_code(kernel, signature):
    """Return the kernel's disassembly, or nothing without ``nvdisasm``."""
    if not shutil.which("nvdisasm"):
        return ""
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(kernel.overloads[signature].library.get_cubin().code)
        return subprocess.run(
            ["nvdisasm", "-c", cubin], capture_output=True, text=True, check=True
        ).stdout


def widest_load(code):
    """Return the bytes in the widest load from global memory."""
    loads = re.findall(r"LDG\.E(?:\.[US]?(\d+))?", code)
    return max((int(bits or 32) // 8 for bits in loads), default="")


def calls_in_loops(code):
    """Name the routines that loops call: 64-bit division, and the rare cases of float division."""
    labels = {label[1]: label.start() for label in re.finditer(r"^(\.L_\w+):", code, re.M)}
    loops = [(labels[jump[1]], jump.start()) for jump in re.finditer(r"BRA.*`\((\.L_\w+)\)", code)]
    return sorted(
        {
            call[1]
            for call in re.finditer(r"CALL.*__cuda_sm\w\w_(\w+?)(?:_slowpath|_full|\b)", code)
            if any(top < call.start() < bottom for top, bottom in loops)
        }
    )


def line(name, work, event, kernel, code):
    """Give bytes and instructions for each byte that the case needs."""
    needed = work.read + work.written
    return (
        f"{name}: {kernel.py_func.__name__.removesuffix('_kernel')}",
        f"{math.prod(event['grid']):,} × {math.prod(event['block'])}",
        event["registers"],
        event["local_bytes"] or "",
        f"{(event['bytes_read'] + event['bytes_written']) / needed:.2f}",
        f"{event['coalescing']:.0%}",
        f"{event['instructions'] / needed:.1f}",
        f"{event['f64_instructions'] / needed:.2f}" if event["f64_instructions"] else "",
        f"{event['atomics']:,}" if event["atomics"] else "",
        widest_load(code),
        ", ".join(calls_in_loops(code)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the cases' names")
    parser.add_argument("--keep", type=Path, help="a folder for the disassembly")
    args = parser.parse_args()
    if not os.environ.get("CUDAEMU_STATS"):
        sys.exit("the audit needs a driver that logs its launches to the file CUDAEMU_STATS")
    log = Path(os.environ["CUDAEMU_STATS"])
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for name, make in CASES.items():
        if re.search(args.only, name):
            work = make(Queue.default(), BYTES >> 4)
            for event, kernel, signature in launches(work, log):
                code = machine_code(kernel, signature)
                cells = line(name, work, event, kernel, code)
                print("|", " | ".join(map(str, cells)), "|", flush=True)
                if args.keep:
                    args.keep.mkdir(exist_ok=True)
                    (args.keep / (re.sub(r"\W+", "_", cells[0]) + ".sass")).write_text(code)


if __name__ == "__main__":
    main()
