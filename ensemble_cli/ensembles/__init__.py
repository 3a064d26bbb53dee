"""The `Ensemble` of base clusterings, and the generators that produce one."""
