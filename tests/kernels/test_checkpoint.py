"""Checkpoints of the window and the streams."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream.dmd import StreamingDMD, StreamingSVD
from gramstream.kernels import GramWindow

FILES = Path(__file__).parent / "checkpoints"


def standing_wave(t):
    return np.cos(0.5 * t) * np.arange(1.0, 7).reshape(2, 3)


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
@pytest.mark.parametrize("saved_at", [0, 3, 47])
def test_a_resumed_stream_continues_bit_for_bit(rng, tmp_path, device, dtype, saved_at):
    X = rng.uniform(0, 255, (60, 6, 8)).astype(dtype)
    for stream, result in [
        (StreamingDMD(9, np.int64(4), 0.5, device=device), "modes"),
        (StreamingSVD(9, weights=rng.random((6, 8)), center=True, device=device), "left_vectors"),
    ]:
        list(stream.scan(X[:saved_at]))
        stream.skip()
        stream.save(tmp_path / "state")
        twins = (
            type(stream).load(tmp_path / "state"),
            pickle.loads(pickle.dumps(stream)),
            copy.deepcopy(stream),
        )
        for each in stream, *twins:
            for x in X[saved_at : saved_at + (3 if saved_at > 9 else 12)]:
                each.update(x)
        for twin in twins:
            assert twin.device == device
            assert_array_equal(getattr(twin, result), getattr(stream, result))


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_checkpoints_move_between_back_ends(rng, tmp_path, first, second):
    X, stream = rng.integers(0, 256, (12, 48), np.uint8), StreamingDMD(9, 4, device=first)
    list(stream.scan(X[:-1], 0))
    stream.save(tmp_path / "state")
    moved = StreamingDMD.load(tmp_path / "state", second)
    assert moved.device == second
    assert_array_equal(moved.update(X[-1]).eigs, stream.update(X[-1]).eigs)


def test_version_1_files_open():
    """Each holds `standing_wave` at times 0 to 19, without time 15, in a window of 12."""
    stream = StreamingDMD.load(FILES / "streaming_dmd_v1.npz").update(standing_wave(20))
    assert (stream.count, stream.time, stream.delays_used) == (20, 2.0, 4)
    assert_allclose(stream.eigs, np.exp([0.5j, -0.5j]))
    held = np.array([standing_wave(t) for t in range(7, 20) if t != 15])
    assert_allclose(
        StreamingSVD.load(FILES / "streaming_svd_v1.npz").singular_values, np.linalg.norm(held)
    )
    assert_allclose(GramWindow.load(FILES / "gram_window_v1.npz").snapshots, held)


def test_bad_files_are_named(tmp_path):
    whole, path = (FILES / "streaming_dmd_v1.npz").read_bytes(), tmp_path / "state.npz"
    for content in b"", whole[:100], whole[:-9], whole[:900] + b"?" + whole[901:], pickle.dumps(1):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or not a checkpoint"):
            StreamingDMD.load(path)
    with pytest.raises(ValueError, match="holds a StreamingDMD, not a StreamingSVD"):
        StreamingSVD.load(FILES / "streaming_dmd_v1.npz")
    np.savez(path, header=json.dumps({"format": "gramstream", "version": 2}))
    with pytest.raises(ValueError, match="version 2, newer"):
        StreamingDMD.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "state.npz"
    GramWindow(3).save(path)

    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("no space")

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="no space"):
        GramWindow(4).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert GramWindow.load(path).size == 3
