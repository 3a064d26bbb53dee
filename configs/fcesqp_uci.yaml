name: fcesqp_uci
description: >
  The protocol of the FCESQP paper's Tables 12 and 13 and Figs. 2 to 4. The baselines spectral and kmeans are
  not in the paper. It does not give the fraction of fuzzy base clusterings; here it is one half.
seed: 0
repeats: 40
datasets: [breast, galaxy, glass, haberman, halfring, ionosphere, iris, knowledge, seeds, saheart, wine, vehicle, yeast]
scaling: none
ensemble:
  size: 10
  generators: [fcm, kmeans]
  clusters: [2, sqrt_n]
methods: [fcesqp, weac, gpmgla, svc, pvc, bvc, isc, berikov, berikov-weighted, fsceoga1, spectral, kmeans]
# The paper defines nmi_geometric (Eq. 51), but its table matches single runs under nmi_max: see docs/papers.md.
metrics: [nmi_geometric, dunn, dunn_centroid, nmi_max]
reference: fcesqp
