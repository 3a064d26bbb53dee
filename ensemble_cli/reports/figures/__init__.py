"""The figures of an experiment. They draw the values of `experiments.analysis`, and compute no statistics.

Each `plot_*` function returns a `Plot`, which holds a Matplotlib figure. `render_figure` encodes it.
"""
