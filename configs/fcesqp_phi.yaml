name: fcesqp_phi
description: >
  A sweep of FCESQP's hyperparameter phi (Eq. 14) on the paper's twelve datasets, under its protocol.
  The paper reports that 0.4 gives the best result, and shows no sweep.
seed: 0
repeats: 40
datasets: [breast, galaxy, glass, haberman, halfring, ionosphere, iris, knowledge, seeds, saheart, wine, vehicle]
scaling: none
ensemble:
  size: 10
  generators: [fcm, kmeans]
  clusters: [2, sqrt_n]
methods:
  - {name: fcesqp, phi: [0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 10.0]}
metrics: [nmi_geometric, dunn_centroid]
reference: fcesqp(phi=0.4)
