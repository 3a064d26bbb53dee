"""Rendering of tables, figures and pages. An experiment's statistics come from `experiments.analysis`."""
