"""Consensus functions: a sub-package per family, a module per paper, and the registry that finds them.

Notation
--------
An ensemble has n objects and m base clusterings (members), with c base clusters in all. The consensus
partition has k clusters. H is the n × c incidence matrix of objects and base clusters, and A = H Hᵀ / m is
the co-association matrix. A microcluster is a maximal set of objects that share a cluster in every base
clustering. There are Ñ microclusters, and most methods work on them in place of the objects.
"""
