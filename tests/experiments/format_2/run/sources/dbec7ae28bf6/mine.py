def consensus(ensemble, k):
    return ensemble.labels[:, 0]


def count_clusters(truth, labels):
    return len(set(labels.tolist()))
