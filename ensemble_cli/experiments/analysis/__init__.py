"""Statistics on stored results. Everything here returns data, which `ensemble_cli.reports` renders.

`view.load_experiments` reads results, and `view.create_view` applies tuning and the user's options to them.
`score_matrix.ScoreMatrix` holds the means, ranks and significance tests of one metric.
"""
