name: fcesqp_readings
description: >
  A sensitivity analysis of FCESQP: alternative interpretations of its ensemble generation, feature scaling
  and cluster weights, on the paper's twelve datasets. The first column is the protocol as the paper states
  it. None of the others replaces it.
seed: 0
repeats: 40
datasets: [breast, galaxy, glass, haberman, halfring, ionosphere, iris, knowledge, seeds, saheart, wine, vehicle]
scaling: none
ensemble:
  size: 10
  generators: [fcm, kmeans]
  clusters: [2, sqrt_n]
methods:
  - fcesqp
  # ensemble generation and feature scaling
  - {name: fcesqp, label: all FCM, ensemble: {generators: [fcm]}}
  - {name: fcesqp, label: exactly k, ensemble: {clusters: k}}
  - {name: fcesqp, label: all FCM and exactly k, ensemble: {generators: [fcm], clusters: k}}
  - {name: fcesqp, label: z-scores, ensemble: {scaling: zscore}}
  # cluster weights and their composition
  - {name: fcesqp, label: min and max, composition: minmax}
  - {name: fcesqp, label: Eq. 14 without beta, phi: 0.04}
  - {name: coarse members, function: "fcesqp_readings.py:coarse", power: 1}
  - {name: coarsest members, function: "fcesqp_readings.py:coarse", power: 20}
  - {name: no weights, function: "fcesqp_readings.py:unweighted"}
metrics: [nmi_geometric]
reference: fcesqp
