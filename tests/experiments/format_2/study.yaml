# Uses every part of a run key: tuning, a method's ensemble and scaling, a pool file, both sweeps and user code.
name: format_2
repeats: 1
datasets: [iris, {name: pooled, pool: pool.csv}]
rows: [60]
ensemble: {size: 4, random: [0.5]}
methods:
  - {name: lwea, tune: {theta: [0.2, 0.4]}}
  - {name: eac, ensemble: {scaling: minmax}, per_dataset: {iris: {linkage: single}}}
  - {name: mine, function: "mine.py:consensus"}
  - base
metrics: [nmi, {name: n_found, function: "mine.py:count_clusters", lower_is_better: true}]
