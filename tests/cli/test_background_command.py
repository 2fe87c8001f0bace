"""``gramstream background``."""

import numpy as np
import pytest
from PIL import Image

from gramstream.cli.frames import open_frames
from gramstream.cli.main import main
from gramstream.cli.video import video_writer
from gramstream.dmd import BackgroundSubtractor


def read(path, colour=True):
    return np.array(list(open_frames(path, colour)))


def scene(count=30):
    frames = np.empty((count, 45, 63, 3), np.uint8)
    frames[:] = np.linspace(60, 140, 63)[:, None]
    for t in range(5, count):
        frames[t, 12:32, t % 40 : t % 40 + 20] = 240
    return frames


def write_video(path, frames):
    with video_writer(path, 10, lossless=True) as write:
        for frame in frames:
            write(frame)
    return path


def write_images(folder, frames):
    folder.mkdir()
    for t, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{t}.png")
    return folder


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("view", ["mask", "background", "foreground", "side-by-side"])
def test_each_view_shows_what_the_library_gives(view, tmp_path, capsys):
    source, subtractor = write_video(tmp_path / "in.mp4", scene()), BackgroundSubtractor()
    assert main(["background", str(source), "--view", view]) == 0
    output, printed = tmp_path / f"in_{view}.mp4", capsys.readouterr()
    assert "30/30" in printed.err
    assert output.name in printed.out
    assert open_frames(output, True).rate == 10
    for frame, found in zip(read(source), read(output, view != "mask"), strict=True):
        views = {"mask": subtractor.apply(frame)}
        views |= {"background": subtractor.background, "foreground": subtractor.foreground}
        views["side-by-side"] = np.hstack([frame, views["background"], views["foreground"]])
        assert np.abs(found - views[view].astype(int)).mean() <= (0 if view == "mask" else 2)
    assert views["mask"][14:30, 31:47].all()


def test_twelve_bit_images_fill_the_output_range(tmp_path):
    frames = scene(8)[..., 0]
    folder = write_images(tmp_path / "deep", frames.astype(np.uint16) * 16)
    assert main(["background", str(folder), "--grey", "--view", "background", "-o", "b.mkv"]) == 0
    assert np.abs(read(tmp_path / "b.mkv", False)[-1] - frames[0].astype(int)).mean() < 2


def test_a_changed_size_keeps_the_frames_before_it(tmp_path, capsys):
    folder = write_images(tmp_path / "images", [*scene(12), scene()[0, :40]])
    assert main(["background", str(folder), "-o", "out.mp4"]) == 1
    assert "frame size changed" in capsys.readouterr().err
    assert len(read(tmp_path / "out.mp4")) == 12


def test_a_truncated_video_keeps_the_frames_before_the_cut(tmp_path, capsys, rng):
    source = write_video(tmp_path / "in.mkv", scene(60) + rng.integers(0, 9, (60, 45, 63, 3), "u1"))
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    assert main(["background", str(source), "-o", "out.mp4"]) == 1
    assert "truncated" in capsys.readouterr().err
    assert 15 < len(read(tmp_path / "out.mp4")) < 45


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mp4"], "does not exist"),
        (["text.mp4"], "cannot read"),
        (["in.mp4", "-o", "in.mp4"], "overwrite the input"),
        (["in.mp4", "-o", "out.txt"], "must end in"),
        (["in.mp4", "--window", "3"], "window must be at least 16"),
        (["in.mp4", "--levels", "0", "900"], "outside the range"),
    ],
)
def test_refusals_write_nothing(arguments, message, tmp_path, capsys):
    write_video(tmp_path / "in.mp4", scene(6))
    (tmp_path / "text.mp4").write_text("no video")
    assert main(["background", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mp4", "text.mp4"]
