"""Find a plane and two lines among outliers, given neither their number nor their dimensions."""

from gramstream.gpca import GPCA, clustering_error
from gramstream.gpca.datasets import make_subspaces
from gramstream.gpca.plot import plot_subspaces

X, truth, _ = make_subspaces(3, dims=[2, 1, 1], sizes=[600, 200, 100], outliers=0.2)
model = GPCA().fit(X)

print(f"dimensions found: {model.dims_}")
print(f"mislabelled: {clustering_error(truth, model.labels_):.1%}")
print(f"outliers flagged: {model.outliers_[truth < 0].mean():.0%}")
plot_subspaces(model, X).figure.savefig("subspaces.png")
