"""``gramstream textures`` and ``gramstream shots``."""

import numpy as np
import pytest
from PIL import Image

from gramstream.cli.frames import open_frames
from gramstream.cli.main import main
from gramstream.cli.video import video_writer


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, frames):
    with video_writer(path, 20, lossless=True) as write:
        for frame in frames:
            write(frame.astype(np.uint8))
    return str(path)


@pytest.fixture
def pond(tmp_path, rng):
    speeds = np.where(np.arange(65) < 32, 0.4, 1.2) * np.arange(24)[:, None, None]
    return save(tmp_path / "pond.mp4", 128 + 60 * np.sin(rng.uniform(0, 7, (47, 65)) + speeds))


def assert_halves_differ_in_colour(picture):
    blue = picture[..., 2] > picture[..., 0]
    assert abs(blue[:, :28].mean() - blue[:, 36:].mean()) > 0.98


def test_textures_writes_an_overlay(pond, tmp_path, capsys):
    assert main(["textures", pond]) == 0
    frames = list(open_frames(tmp_path / "pond_textures.mp4", colour=True))
    assert np.shape(frames) == (24, 47, 65, 3)
    assert_halves_differ_in_colour(frames[-1])
    assert "frames: 24; most textures at once: 2" in capsys.readouterr().out


def test_still_textures_give_a_picture(pond):
    assert main(["textures", pond, "--still"]) == 0
    with Image.open("pond_textures.png") as picture:
        assert_halves_differ_in_colour(np.asarray(picture))


def test_shots_lists_frames_and_times(tmp_path, rng, capsys):
    video = save(tmp_path / "$a^$.mp4", 255 * rng.random((2, 32, 48)).repeat([30, 12], axis=0))
    assert main(["shots", video, "--plot", "cuts.png"]) == 0
    assert capsys.readouterr().out == "0\t0.000\n30\t1.500\n"
    assert (tmp_path / "cuts.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["textures", "absent.mp4"], "does not exist"),
        (["textures", "pond.mp4", "-n", "0"], "at least 1"),
        (["textures", "pond.mp4", "--still", "-n", "0"], "at least 1"),
        (["textures", "pond.mp4", "--still", "-o", "out.mp4"], ".png"),
        (["textures", "pond.mp4", "-o", "pond.mp4"], "overwrite"),
        (["shots", "pond.mp4", "--threshold", "-1"], "positive"),
        (["shots", "pond.mp4", "--plot", "absent/cuts.png"], "does not exist"),
    ],
)
def test_refusals_write_nothing(pond, tmp_path, capsys, arguments, message):
    assert main(arguments) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["pond.mp4"]
