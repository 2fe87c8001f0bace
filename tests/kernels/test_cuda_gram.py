"""What the CUDA Gram kernels compile to, and what traffic they cause."""

import re
import shutil
import subprocess

import pytest

UPDATE = """
    from gramstream.dmd import StreamingDMD
    frames = (np.random.default_rng(0).random((42, 96, 128)) * 255).astype("{dtype}")
    stream = StreamingDMD(40, 10, device="cuda")
    frames = [{move}(frame) for frame in frames]
    for frame in frames[:-1]:
        stream.update(frame)
"""


def of_kind(events, kind):
    return [event for event in events if event["event"] == kind]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "size", "move"),
    [("uint8", 1, ""), ("float32", 4, "cuda.to_device"), ("float64", 8, "")],
)
def test_an_update_reads_the_window_once(traffic, dtype, size, move):
    events = traffic(UPDATE.format(dtype=dtype, move=move), "stream.update(frames[-1]).eigs")
    launches, window = of_kind(events, "launch"), 40 * 96 * 128 * size
    assert len(launches) <= 3
    assert len(of_kind(events, "sync")) == 1
    assert not of_kind(events, "alloc")
    # Beyond the window: the new frame, for float64 its step, and the Gram matrices.
    assert window <= sum(launch["bytes_read"] for launch in launches) < 1.1 * window
    assert launches[0]["coalescing"] >= 0.95
    assert not any(launch["local_bytes"] for launch in launches)
    assert dtype != "uint8" or not launches[0]["f64_instructions"]


@pytest.mark.gpu
def test_with_out_kernels_neither_allocate_nor_wait(traffic):
    setup = """
        from gramstream.kernels import combine, gram, gram_column, gram_shift
        stream = cuda.stream()
        X, x = cuda.to_device(np.ones((8, 4096), np.uint8)), cuda.to_device(np.ones(4096, np.uint8))
        G, column = cuda.device_array((8, 8), int), cuda.device_array(8, int)
        sums = cuda.device_array(4096)
        def work():
            gram(X, out=G, stream=stream)
            gram_column(X, x, out=column, stream=stream)
            gram_shift(G, column, stream=stream)
            combine(np.ones(8), X, out=sums, stream=stream)
        work()
    """
    events = traffic(setup, "work()")
    assert {event["event"] for event in events} == {"launch", "copy"}
    assert not any(launch["local_bytes"] for launch in of_kind(events, "launch"))
    assert all(launch["stream"] for launch in of_kind(events, "launch"))


COMPILE = """
    from unittest import mock
    import numpy as np
    vars(np).pop("row_stack", None)  # as in NumPy 2.5, which numba-cuda 0.30 trips over
    np.__all__ = [name for name in np.__all__ if name != "row_stack"]
    from gramstream.kernels.cuda import products
    from gramstream.kernels.cuda.array import DeviceArray
    from gramstream.kernels.cuda.toolkit import cuda
    from gramstream.kernels.dtypes import sum_type
    from gramstream.kernels.ring import Rows
    from gramstream.kernels.cuda.driver import signature_of

    def array(shape, dtype):
        return DeviceArray(0, shape, None, np.dtype(dtype), None, None)

    queue = mock.Mock(scratch=array)
    device = mock.Mock(compute_capability=(8, 0))
    for dtype in "uint8", "uint16", "float32", "complex128":
        rows, out = array((80, 8192), dtype), array((1, 80), sum_type(np.dtype(dtype)))
        queue.reset_mock()
        products.products(queue, Rows.of(rows), Rows(rows, 0, 1), out, False, None)
        kernel, _, _, *args = queue.launch.call_args_list[0].args
        with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
            ptx = cuda.compile_ptx(kernel.py_func, signature_of(args), cc=(8, 0))[0]
        open(f"{dtype}.ptx", "w").write(ptx)
"""


def test_the_column_kernel_has_wide_loads_and_no_spills(python, tmp_path):
    pytest.importorskip("numba_cuda")
    python(COMPILE)
    files = sorted(tmp_path.glob("*.ptx"))
    assert len(files) == 4
    for file in files:
        ptx = file.read_text()
        assert ptx.count("ld.global.nc.v4.u32") >= 4
        assert ".local" not in ptx
        assert ("dp4a" in ptx) == (file.stem == "uint8")
        assert ("f64" in ptx) == ("int" not in file.stem)
        for target in ("sm_80", "sm_90") if shutil.which("ptxas") else ():
            command = ["ptxas", "-v", "-arch", target, "-o", tmp_path / "cubin", file]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            assert re.search(r" 0 bytes stack frame, 0 bytes spill stores", report)


def test_the_simulator_gives_the_same_eigenvalues(python):
    pytest.importorskip("numba_cuda")
    source = """
        import numpy as np
        from gramstream.dmd import StreamingDMD
        X = np.random.default_rng(0).integers(0, 256, (4, 100), np.uint8)
        cpu, gpu = (next(StreamingDMD(4, device=name).scan(X, 0)) for name in ("cpu", "cuda"))
        print(np.array_equal(cpu.eigs, gpu.eigs), np.allclose(cpu.modes, gpu.modes))
    """
    assert python(source, NUMBA_ENABLE_CUDASIM="1").split() == ["True", "True"]
