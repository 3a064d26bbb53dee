name: leaderboard_quadratic
description: >
  The methods that are too slow for the leaderboard's large datasets, and the tuned methods, on its 25 datasets of
  up to 1,000 rows, with the same ensembles and seeds. Three repeats.
repeats: 3
datasets: [
  heart, cleveland, dermatology, movement, appendicitis, led7digit, mammographic, breast, galaxy, glass, haberman,
  halfring, ionosphere, iris, knowledge, seeds, saheart, wine, vehicle, vowel, thyroid, wdbc, ecoli, zoo, vertebral,
]
scaling: zscore
ensemble:
  size: 40
  generators: [kmeans]
  clusters: [2, sqrt_n]
methods:
  - spectral
  - cts
  - srs
  - asrs
  - mixture
  - cspa
  - monti
  - berikov
  - berikov-weighted
  - fsceoga1
  - lta
  - awec
  - sc3
  - mdec
  - drec
  - spce
  - trce
  - ec-cms
  - sdgca
  # The authors' grid.
  - {name: cdec, label: cdec-tuned, tune: {lam: [1.0e-4, 1.0e-3, 0.01, 0.1], gamma: [1.0e-3, 0.01, 0.1, 1.0]}}
  # The authors' grid without the values below 1, at which DREC finds no structure.
  - {name: drec, label: drec-tuned, tune: {lam: [1.0, 10.0, 100.0, 1000.0]}}
  # Every second value of the authors' grids.
  - {name: spce, label: spce-tuned, tune: {theta: [0.0, 0.2, 0.4, 0.6, 0.8]}}
  - {name: trce, label: trce-tuned, tune: {lam: [1.0e-4, 0.01, 1.0, 100.0, 1.0e+4]}}
  # Our grids, which include the authors' demo settings.
  - {name: ec-cms, label: ec-cms-tuned, tune: {alpha: [0.75, 0.85, 0.95], lam: [0.01, 0.4]}}
  - {name: sdgca, label: sdgca-tuned, tune: {lam: [0.03, 0.09], eta: [0.75, 0.9], theta: [0.65, 0.9]}}
metrics: [nmi, ari]
reference: spectral
