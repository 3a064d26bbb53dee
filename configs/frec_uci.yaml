name: frec_uci
description: >
  The protocol of the FREC paper's Tables 5 to 7 and Fig. 9, with a new ensemble for each repeat.
  The baselines spectral and kmeans are not in the paper. Its two deep methods are in frec_deep.
seed: 0
repeats: 100
datasets: [heart, cleveland, dermatology, movement, appendicitis, led7digit, mammographic, cardio, segment, spf]
scaling: zscore
ensemble:
  size: 100
  generators: [kmeans]
  clusters: [2, sqrt_n]
methods: [frec, lwea, lwgp, pta, ptgp, ecpcs-hc, ecpcs-mc, weac, gpmgla, sec, eac, spectral, kmeans, base]
metrics: [hs, nmi]
reference: frec
