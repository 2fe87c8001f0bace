"""The plain scripts that a researcher would write: ``python command_peers.py NAME INPUT``.

Each writes the kinds of file that its command writes, and imports only what it uses.
"""

import sys
from pathlib import Path


def frames(path, grey=False):
    import cv2

    if not path.endswith(".mp4"):
        yield from (cv2.imread(str(file), int(not grey)) for file in sorted(Path(path).iterdir()))
        return
    capture = cv2.VideoCapture(path)
    while (frame := capture.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) if grey else frame


def decode(path):
    for _ in frames(path):
        pass


def write_video(pictures):
    import cv2

    writer = None
    for picture in pictures:
        size, codec = picture.shape[1::-1], cv2.VideoWriter_fourcc(*"mp4v")
        writer = writer or cv2.VideoWriter("peer.mp4", codec, 25, size, picture.ndim == 3)
        writer.write(picture)
    writer.release()


def report_dmd(eigs, modes, shape):
    import numpy as np
    from matplotlib.figure import Figure

    np.savez("peer.npz", eigs=eigs, modes=modes)
    figure = Figure((13, 7), layout="constrained")
    top, bottom = figure.subfigures(2)
    circle, spectrum, history = top.subplots(1, 3)
    circle.plot(eigs[-1].real, eigs[-1].imag, "o")
    spectrum.semilogy(np.angle(eigs[-1]), abs(eigs[-1]), "o")
    history.plot(abs(np.angle(eigs)), ".")
    for ax, mode in zip(bottom.subplots(1, 4), modes.real.T, strict=False):
        (ax.imshow if len(shape) == 2 else ax.plot)(mode.reshape(shape))
    figure.savefig("peer.png", dpi=110)


def dmd(path):
    import numpy as np
    from baselines import RingDMD

    ring, eigs = RingDMD(80, 10), []
    for frame in np.load(path).T if path.endswith(".npy") else frames(path, grey=True):
        if ring.update(frame).count >= 80:
            eigs.append(ring.eigs)
    report_dmd(np.array(eigs), ring.modes, frame.shape)


def batch(path):
    import numpy as np
    import pydmd
    from scipy.io import loadmat

    X = loadmat(path)["X"] if path.endswith(".mat") else np.load(path)
    fit = pydmd.DMD(svd_rank=10, exact=True).fit(X)
    report_dmd(fit.eigs[None], fit.modes, X.shape[:1])


def mask(path):
    import cv2

    write_video(map(cv2.createBackgroundSubtractorMOG2().apply, frames(path)))


def background(path):
    import cv2

    def view(frame):
        objects = cv2.copyTo(frame, model.apply(frame))
        return cv2.hconcat([frame, model.getBackgroundImage(), objects])

    model = cv2.createBackgroundSubtractorMOG2()
    write_video(map(view, frames(path)))


def shots(path):
    import cv2

    last = None
    for t, frame in enumerate(frames(path)):
        counts = cv2.calcHist([frame], [0, 1, 2], None, [8] * 3, [0, 256] * 3)
        if last is None or cv2.compareHist(last, counts, cv2.HISTCMP_BHATTACHARYYA) > 0.3:
            print(t)
        last = counts


def textures(path):
    """Only decode and encode: no library segments dynamic textures."""
    write_video(frames(path))


def cluster(path):
    import numpy as np
    from matplotlib.figure import Figure
    from sklearn.cluster import KMeans

    X = np.load(path)
    labels = KMeans(3, random_state=0).fit_predict(X)
    np.savez("peer.npz", labels=labels)
    figure = Figure((7, 6), layout="constrained")
    figure.add_subplot(projection="3d").scatter(*X[:5000, :3].T, c=labels[:5000])
    figure.savefig("peer.png", dpi=110)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
