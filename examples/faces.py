"""Group images by what they show, whatever the lighting. Generated reliefs stand in for faces."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans

from gramstream.gpca import GPCA, clustering_error
from gramstream.gpca.datasets import make_lit_surfaces

images, truth = make_lit_surfaces(count=3, lights=64)
pixels = images.reshape(len(images), -1)
model = GPCA(3).fit(pixels)

print(f"GPCA mislabels {clustering_error(truth, model.labels_):.1%}, by the {model.method_} route")
kmeans = KMeans(3, random_state=0).fit_predict(pixels)
print(f"k-means, which groups by lighting, mislabels {clustering_error(truth, kmeans):.1%}")

rows = [np.hstack(images[model.labels_ == k][:10]) for k in range(3)]
plt.imsave("faces.png", np.vstack(rows), cmap="gray")  # one group a row
