import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.io import savemat

from gramstream.cli.main import main
from gramstream.gpca.datasets import make_lit_surfaces, make_subspaces, make_tracks
from gramstream.gpca.estimator import GPCA
from gramstream.gpca.metrics import clustering_error
from gramstream.gpca.plot import plot_subspaces, plot_tracks


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_points(tmp_path, capsys):
    X, truth, _ = make_subspaces(3, [2, 1], [200, 100], outliers=0.1)
    np.save("a$^$.npy", X)
    assert main(["cluster", "a$^$.npy"]) == 0
    assert "subspace 1: dimension 1" in capsys.readouterr().out
    with np.load("a$^$_clusters.npz") as result:
        assert clustering_error(truth, result["labels"]) < 0.02
        assert result["basis_0"].shape == (3, 2)
    assert (tmp_path / "a$^$_clusters.png").read_bytes()[1:4] == b"PNG"


def test_columns_and_truth(capsys):
    X, truth, _ = make_subspaces(2, [1, 1], noise=0, affine=True)
    savemat("a.mat", {"X": X.T, "s": truth})
    assert main(["cluster", "a.mat", "--columns", "--affine", "-n2", "--dims=1", "--truth=s"]) == 0
    assert "true labels: 0.00%" in capsys.readouterr().out


def test_images(capsys):
    np.save("a.npy", make_lit_surfaces(2, 40, 16)[0])
    assert main(["cluster", "a.npy", "-n", "2"]) == 0
    assert "80 points in 256 dimensions" in capsys.readouterr().out


def test_hopkins_layout(capsys):
    tracks, truth = make_tracks([60, 40])
    y = np.concatenate([tracks.transpose(2, 0, 1), np.ones((1, 100, 30))])
    savemat("a.mat", {"y": y, "x": y, "K": np.eye(3), "s": truth[:, None] + 1})
    assert main(["cluster", "a.mat"]) == 0
    assert "motion 1: 40 tracks\nerror against the true labels: 0.00%" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "--key"),
        ("--key X --dims 3", "from 1 to 2"),
        ("--key X --truth tracks", "labels for"),
        ("--key X --plot a.xyz", "picture"),
        ("--key X -o a.npz", "overwrite"),
        ("--key tracks --affine", "are for points"),
    ],
)
def test_refusals_write_nothing(tmp_path, capsys, options, words):
    np.savez("a.npz", X=make_subspaces(3, [2])[0], tracks=make_tracks([20])[0])
    assert main(["cluster", "a.npz", *options.split()]) == 1
    assert words in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


def test_plotted_lines_lie_in_their_subspaces():
    X, _, (basis,) = make_subspaces(2, [1], noise=0)
    ends = plot_subspaces(GPCA(1).fit(X), X, Figure().add_subplot()).lines[0].get_xydata()
    np.testing.assert_allclose(ends @ basis @ basis.T, ends, atol=1e-12)


def test_plotting_needs_a_fit():
    with pytest.raises(ValueError, match="not fitted"):
        plot_subspaces(GPCA(), np.eye(3))


def test_plotted_tracks_end_at_their_last_observation():
    tracks = make_tracks([3], 5)[0]
    tracks[0, 3:] = np.nan
    dots = plot_tracks(tracks, [0, 0, 0], Figure().add_subplot()).collections[1].get_offsets()
    np.testing.assert_array_equal(dots, tracks[[0, 1, 2], [2, 4, 4]])
