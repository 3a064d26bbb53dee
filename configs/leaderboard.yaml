name: leaderboard
description: >
  The methods that are fast enough for 20,000 rows, on the two papers' 23 datasets and 16 more. auto was
  developed on other data, but evaluated during its development on the papers' datasets and on the development
  half of the 16. The consensus functions share an ensemble of 40 k-means base clusterings. Three repeats.
repeats: 3
datasets: [
  # the datasets of the FREC and FCESQP papers
  heart, cleveland, dermatology, movement, appendicitis, led7digit, mammographic, cardio, segment, spf,
  breast, galaxy, glass, haberman, halfring, ionosphere, iris, knowledge, seeds, saheart, wine, vehicle, yeast,
  # development half
  letter, satellite, pageblocks, vowel, thyroid, magic, spambase, wdbc,
  # evaluation half
  pendigits, optdigits, waveform, ecoli, zoo, winecolour, banknote, vertebral,
]
scaling: zscore
ensemble:
  size: 40
  generators: [kmeans]
  clusters: [2, sqrt_n]
methods:
  - auto
  - frec
  - fcesqp
  - spectral
  - eac
  - weac
  - gpmgla
  - lwea
  - lwgp
  - pta
  - ptgp
  - ecpcs-hc
  - ecpcs-mc
  - {name: sec, starts: 10}  # as many k-means initializations as spectral
  - svc  # on hard base clusterings, bvc is equivalent
  - pvc
  - isc
  - mcla
  - hbgf
  - hgpa
  - nmf
  - kcc
  - {name: kcc, label: kcc-uh, utility: uh}
  - {name: kcc, label: kcc-cdkm, solver: cdkm}
  - cdec
  - dwh
  - se
  - he
  - usenc
  - kmeans
  - {name: sk-kmeans, estimator: sklearn.cluster.KMeans, n_init: 10}
  - {name: sk-ward, estimator: sklearn.cluster.AgglomerativeClustering, linkage: ward}
  - {name: sk-spectral, estimator: sklearn.cluster.SpectralClustering, affinity: nearest_neighbors}
  - {name: sk-gmm, estimator: sklearn.mixture.GaussianMixture}
metrics: [nmi, ari]
reference: auto
