name: frec_sizes
description: >
  The FREC paper's sweep of the ensemble size (Figs. 7 and 8).
seed: 0
repeats: 100
datasets: [heart, cleveland, dermatology, movement, appendicitis, led7digit, mammographic, cardio, segment, spf]
scaling: zscore
ensemble:
  size: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100]
  generators: [kmeans]
  clusters: [2, sqrt_n]
methods: [frec, lwea, lwgp, pta, ptgp, ecpcs-hc, ecpcs-mc, weac, gpmgla, sec, eac, spectral]
metrics: [hs, nmi]
reference: frec
