name: quickstart
description: A short comparison of FREC, FCESQP and some baselines, on small bundled datasets.
repeats: 10
datasets: [iris, wine, seeds, heart, dermatology]
scaling: zscore
ensemble:
  size: 20
  generators: [kmeans]
  clusters: [2, sqrt_n]
methods: [frec, fcesqp, spectral, eac, lwea, kmeans]
metrics: [nmi, ari]
reference: frec
