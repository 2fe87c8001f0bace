"""The background model's kernels against the reference, stage by stage."""

import numpy as np
import pytest

from gramstream.cli.checks.background import cases
from gramstream.kernels.background import layout
from gramstream.kernels.background.levels import guess_levels
from gramstream.kernels.places import HOST


def assert_agrees(shape, seed, move, host):
    for case in cases(shape, seed):
        found, expected = case.run(move), case.expected
        if not isinstance(expected, tuple):
            found, expected = (found,), (expected,)
        for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            limit = case.tolerance * np.abs(theirs).max()
            assert np.abs(theirs).max() > 0, f"{case.name} {number} checks nothing"
            np.testing.assert_allclose(
                host(ours), theirs, 0, limit, err_msg=f"{case.name} {number}"
            )


@pytest.mark.parametrize("shape", [(53, 70, 3), (41, 97, 1)])
def test_every_stage_agrees_with_the_reference(shape, move, host):
    assert_agrees(shape, 0, move, host)


@pytest.mark.parametrize("seed", range(1, 5))
def test_random_sizes_agree_with_the_reference(seed, host):
    height, width = np.random.default_rng(seed).integers(45, 130, 2)
    assert_agrees((int(height), int(width), 3), seed, np.array, host)


def test_larger_cells_agree_with_the_reference(move, host, monkeypatch):
    monkeypatch.setattr(layout, "cell_size", lambda height, width: 12)
    for case in cases((101, 115, 3), 5):
        if case.name.split()[1] in ("compare", "decide", "learn", "results"):
            for ours, theirs in zip(case.run(move), case.expected, strict=True):
                np.testing.assert_allclose(
                    host(ours), theirs, 0, case.tolerance * abs(theirs).max()
                )


@pytest.mark.parametrize("size", [(480, 720), (720, 1280), (1080, 1920), (2160, 3840)])
def test_the_window_does_not_grow_with_the_frame(size):
    state = layout.allocate(HOST, *size, 64, 4)
    assert 5000 < state.cells[0].size < 9000
    assert sum(array.nbytes for array in state) < 21 * size[0] * size[1] + 11e6


@pytest.mark.parametrize(
    ("low", "high", "dtype", "held", "expected"),
    [
        (0, 90, "uint16", None, (0, 255)),
        (0, 4000, "uint16", None, (0, 4095)),
        (0, 65535, "uint16", None, (0, 65535)),
        (0, 100, "uint16", (0, 4095), (0, 4095)),
        (7800, 8200, "uint16", None, (7600, 8400)),
        (7700, 8300, "uint16", (7600, 8400), (7600, 8400)),
        (65535, 65535, "uint16", None, (65535 - 65535 / 64, 65535)),
        (290, 300, "float32", None, (285, 305)),
        (-32768, 5, "int16", None, (-32767, 32767)),
        (0.1, 0.3, "float32", None, (0, 1)),
        (-0.02, 1.1, "float32", None, (0, 1)),
        (-1, 1, "float64", None, (-1, 1)),
        (0, 140, "float64", None, (0, 255)),
        (0, 3e-6, "float64", None, (0, 2**-18)),
    ],
)
def test_levels_are_the_usual_range(low, high, dtype, held, expected):
    assert guess_levels(low, high, np.dtype(dtype), held) == expected


@pytest.mark.gpu
def test_a_frame_on_the_gpu_neither_waits_nor_allocates_nor_spills(traffic):
    events = traffic(
        """
        from gramstream.dmd import BackgroundSubtractor
        frame = cuda.to_device(np.random.default_rng(0).integers(0, 255, (96, 128, 3), np.uint8))
        from gramstream.kernels.background import layout
        layout.cell_size = lambda height, width: 32  # as for 4K
        subtractor, mask = BackgroundSubtractor(), cuda.device_array((96, 128), np.uint8)
        for _ in range(2):
            subtractor.apply(frame, out=mask)
        """,
        "subtractor.apply(frame, out=mask)",
    )
    launches = [event for event in events if event["event"] == "launch"]
    assert not [event for event in events if event["event"] in ("alloc", "sync")]
    assert 10 < len(launches) < 16
    assert [event["kernel"] for event in launches if event["local_bytes"]] == []
    assert [event["kernel"] for event in launches if event["f64_instructions"]] == []
    growing = [event for event in launches if "align" not in event["kernel"]]
    moved = sum(event["bytes_read"] + event["bytes_written"] for event in growing)
    assert moved < 150 * 96 * 128
    (learn,) = (event for event in launches if "learn_kernel" in event["kernel"])
    assert learn["coalescing"] > 0.8
