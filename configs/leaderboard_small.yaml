name: leaderboard_small
description: >
  The slowest methods and variants, on the leaderboard's 10 datasets of up to 300 rows, with the same ensembles and
  seeds. Three repeats.
repeats: 3
datasets: [heart, cleveland, appendicitis, glass, iris, knowledge, seeds, wine, thyroid, zoo]
scaling: zscore
ensemble:
  size: 40
  generators: [kmeans]
  clusters: [2, sqrt_n]
methods:
  - spectral
  - ceam
  - gtlec
  - {name: mdec, label: mdec-hc, variant: hc}
  - {name: mdec, label: mdec-bg, variant: bg}
  # Every second value of the authors' grid.
  - {name: awec, label: awec-tuned, tune: {lam: [0.01, 0.04, 0.1], gamma: [0.5, 5.0, 50.0]}}
metrics: [nmi, ari]
reference: spectral
