"""gramstream dmd, demo and validate, on files as users save them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from gramstream import kernels
from gramstream.cli.main import main
from gramstream.dmd import StreamingDMD

av = pytest.importorskip("av")
Image = pytest.importorskip("PIL.Image")

from gramstream.cli.frames import open_frames  # noqa: E402
from gramstream.cli.video import video_writer  # noqa: E402


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frames():
    t, y, x = np.ogrid[:24, :15, :21]
    return (128 + 60 * np.sin(0.4 * x + 0.1 * y - 0.5 * t)).astype(np.uint8)


def dmd(*arguments):
    assert main(["dmd", *map(str, arguments), "--rank", "3", "-o", "out.npz"]) == 0
    with np.load("out.npz") as results:
        return dict(results)


def refusal(capsys, *arguments):
    assert main(["dmd", *map(str, arguments)]) == 1
    return capsys.readouterr().err


def expected(frames, window):
    return np.array([spectrum.eigs for spectrum in StreamingDMD(window, 3).scan(frames)])


def write_video(path, frames):
    with video_writer(path, 10, lossless=True) as write:
        for frame in frames:
            write(frame)


def test_a_video(tmp_path, frames, capsys, device):
    path = tmp_path / r"cost $\bad{ é.mp4"  # neither TeX nor a shell may read this
    write_video(path, frames)
    results = dmd(path, "--window", 20, "--device", device)
    assert_allclose(results["eigs"], expected(frames, 20), atol=2e-3)
    assert_allclose(results["time"], np.arange(19, 24) / 10)
    assert results["modes"].shape == (15, 21, 3)
    assert Image.open("out.png").width > 500
    assert f"on {device}" in capsys.readouterr().out


def test_a_title_that_is_not_utf8(tmp_path, frames):
    path = tmp_path / "clip.mp4"
    write_video(path, frames)
    clean = list(open_frames(path, False))
    assert b"VideoHandler" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", "Vidéo caméra".encode("latin-1")))
    assert_array_equal(list(open_frames(path, False)), clean)


@pytest.mark.parametrize("kind", ["L", "RGBA", "P", "16 bits"])
def test_images_are_read_in_natural_order(tmp_path, frames, kind):
    (folder := tmp_path / "shots").mkdir()
    for t, frame in enumerate(frames):
        image = Image.fromarray(frame * np.uint16(200) if kind == "16 bits" else frame)
        (image if kind == "16 bits" else image.convert(kind)).save(folder / f"Frame {t}.PNG")
    (folder / "._Frame 1.png").write_text("a resource fork")
    (folder / "Thumbs.db").write_text("")
    assert_array_equal(
        list(open_frames(folder, False)), frames * np.uint16(200 if kind == "16 bits" else 1)
    )
    if kind == "L":
        assert_allclose(dmd(folder)["eigs"], expected(frames, 24), atol=1e-12)


@pytest.mark.parametrize("name", ["folder", "a.mkv", "a.mp4"])
def test_missing_frames_shift_no_frequency(tmp_path, frames, name):
    kept = [t for t in range(24) if t % 7 != 6]
    if name == "folder":
        (tmp_path / name).mkdir()
        for t in kept:
            Image.fromarray(frames[t]).save(f"folder/run2_{10 * t}.png")
    else:
        with av.open(name, "w") as container:
            stream = container.add_stream(
                "libx264", 30, {"crf": "0"}, width=21, height=15, pix_fmt="yuv444p"
            )
            for t in kept:
                frame = av.VideoFrame.from_ndarray(frames[t], "gray")
                frame.pts = t
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    results = dmd(name, "--window", 21)
    assert results["dt"] == pytest.approx(1 if name == "folder" else 1 / 30)
    assert_allclose(np.angle(results["eigs"]), [[0, 0.5, -0.5]], atol=2e-3)


@pytest.mark.parametrize("form", ["npy", "npz", "mat", "batch", "frames"])
def test_array_files(frames, form):
    X, others = frames.reshape(24, -1).T.astype(">f4"), {"dt": 0.5, "x": np.arange(315)}
    np.save("a.npy", X)
    np.save("frames.npy", frames)
    np.savez("a.npz", X=X, notes={"by": "a dict"}, **others)
    savemat("a.mat", {"X": X, "label": "text", **others})
    arguments = {"batch": ["a.npz", "--batch"], "frames": ["frames.npy", "--time-axis", 0]}
    results = dmd(*arguments.get(form, [f"a.{form}"]))
    assert_allclose(results["eigs"], expected(frames, 24), atol=1e-9)
    assert results["dt"] == (1 if form in ("npy", "frames") else 0.5)


@pytest.mark.parametrize("shape", [(1, -1), (-1, 1)])
def test_one_channel_from_matlab(shape):
    savemat("a.mat", {"y": np.sin(0.5 * np.arange(40)).reshape(shape)})
    assert_allclose(dmd("a.mat")["eigs"], [np.exp([0.5j, -0.5j])])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_truncated_video_is_refused(tmp_path, rng, capsys, suffix):
    write_video(path := tmp_path / f"a{suffix}", rng.integers(0, 256, (40, 32, 32), np.uint8))
    assert len(list(open_frames(path, True))) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    message = refusal(capsys, path, "--window", 5)
    assert "truncated" in message or "cannot read" in message
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.ts", "mpeg2video"), ("a.avi", "mpeg4"), ("a.avi", "libx264")],
)
def test_reordered_frames_all_arrive_or_the_damage_is_named(tmp_path, frames, name, codec):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, 25, {"bf": "2"}, width=32, height=32)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
    path = tmp_path / name
    assert len(list(open_frames(path, False))) == 24
    if name == "a.mp4":
        with av.open(name) as container:
            starts, whole = [p.pos for p in container.demux() if p.size], path.read_bytes()
        for start in starts[-3:]:
            path.write_bytes(whole[:start] + b"\xff" * 4 + whole[start + 4 :])
            with pytest.raises(ValueError, match="damaged"):
                list(open_frames(path, False))


def test_bad_files_are_named(tmp_path, frames, capsys):
    np.savez("two.npz", u=np.eye(4), v=np.eye(4))
    np.save("frames.npy", frames)
    np.save("nan.npy", np.full((3, 4), np.nan))
    for name in "text.npy", "text.npz", "text.mat", "text.mp4":
        (tmp_path / name).write_text("not data")
        assert f"cannot read {name}" in refusal(capsys, name)
    for name in "table.txt", "table.csv":
        np.savetxt(name, frames.reshape(-1, 3), delimiter=",")
        assert "arrays are read from .npy" in refusal(capsys, name)
    assert "--key: u (4, 4), v (4, 4)" in refusal(capsys, "two.npz")
    assert "no numeric array 'w'" in refusal(capsys, "two.npz", "--key", "w")
    assert "overwrite the input" in refusal(capsys, "two.npz", "-o", "two.npz")
    assert "--time-axis" in refusal(capsys, "frames.npy")
    assert "needs 30 snapshots" in refusal(capsys, "frames.npy", "--time-axis", 0, "--window", 30)
    assert "NaN" in refusal(capsys, "nan.npy")
    assert "does not exist" in refusal(capsys, "missing.mp4")
    assert "no images" in refusal(capsys, ".")
    assert not list(tmp_path.glob("*_dmd.*"))


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        (["--help"], "numpy"),
        (["dmd", "a.npy"], "av scipy.io sklearn matplotlib.pyplot"),
        (["shots", "a.mp4"], "matplotlib PIL sklearn"),
    ],
)
def test_a_command_imports_only_what_it_uses(tmp_path, frames, python, arguments, unused):
    write_video(tmp_path / "a.mp4", frames)
    np.save("a.npy", frames.reshape(24, -1).T)
    source = f"""
        import atexit, sys
        from gramstream.cli.main import main
        atexit.register(lambda: print(*sys.modules))
        sys.argv[1:] = {arguments}
        sys.exit(main())
    """
    assert not set(python(source).splitlines()[-1].split()) & set(unused.split())


def test_the_demo_finds_its_scenes_frequencies(capsys):
    assert main(["demo", "--device", "cpu"]) == 0
    assert "found 2.000 and 5.500 Hz" in capsys.readouterr().out
    assert Image.open("demo.png").width > 500


def test_validate_passes(device, capsys):
    assert main(["validate", "--device", device]) == 0
    assert "numba" in capsys.readouterr().out


def test_validate_fails_on_a_mismatch(monkeypatch, capsys):
    right = kernels.gram_column
    monkeypatch.setattr(kernels, "gram_column", lambda *arguments: right(*arguments) + 1)
    assert main(["validate", "--device", "cpu", "--only", "gram_column uint8"]) == 1
    assert "MISMATCH" in capsys.readouterr().out
