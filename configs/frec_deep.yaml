name: frec_deep
description: >
  The two deep methods of the FREC paper's Tables 5 to 7, compared with FREC and with their own untrained
  networks. Training is slow, so there are 3 repeats where the paper has 100.
seed: 0
repeats: 3
datasets: [heart, cleveland, dermatology, movement, appendicitis, led7digit, mammographic, cardio, segment, spf]
scaling: zscore
ensemble:
  size: 100
  generators: [kmeans]
  clusters: [2, sqrt_n]
methods:
  - frec
  - dtcr
  - {name: dtcr, label: dtcr-untrained, epochs: 0}
  - rtfn
  - {name: rtfn, label: rtfn-untrained, epochs: 0}
metrics: [hs, nmi]
reference: frec
time_limit: 86400
