"""`cluster` and `predict` on tables that are read in batches. The largest input takes 7 GB of disk.

`python -m benchmarks.size [--fraction F] [CASE ...]` runs some cases, or a fraction of the rows.
"""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from tabulate import tabulate

from benchmarks.measure import format_duration, measure_command
from ensemble_cli.metrics.stability import compute_ari

_N_CLUSTERS = 10
# Bounds the memory for generating a table.
_CELLS_PER_PART = 16_000_000
# The leading rows whose labels are compared with the generating clusters.
_N_SCORED_ROWS = 100_000


def iter_blobs(n_rows, n_columns, dtype):
    """Yield consecutive parts of Gaussian clusters, in which row i belongs to cluster i modulo 10."""
    rng = np.random.default_rng(2027)
    centres = rng.normal(0, 8 / n_columns**0.5, (_N_CLUSTERS, n_columns)).astype(dtype)
    for start in range(0, n_rows, step := _CELLS_PER_PART // n_columns):
        clusters = np.arange(start, min(start + step, n_rows)) % _N_CLUSTERS
        yield centres[clusters] + rng.standard_normal((len(clusters), n_columns), dtype)


def iter_embeddings(n_rows, n_columns=768):
    """Yield parts of float32 unit vectors."""
    return (
        part / np.linalg.norm(part, axis=1, keepdims=True) for part in iter_blobs(n_rows, n_columns, "f4")
    )


def write_npy(path, n_rows, n_columns=768):
    """Write embeddings as an NPY file."""
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (n_rows, n_columns)}
        np.lib.format.write_array_header_1_0(file, header)
        for part in iter_embeddings(n_rows, n_columns):
            part.tofile(file)


def write_parquet_vectors(path, n_rows):
    """Write embeddings as a column of lists beside ids, in one row group as pandas would."""
    import pyarrow
    from pyarrow.parquet import write_table

    parts = [pyarrow.FixedSizeListArray.from_arrays(part.ravel(), 768) for part in iter_embeddings(n_rows)]
    columns = {"id": np.arange(n_rows), "embedding": pyarrow.chunked_array(parts)}
    write_table(pyarrow.table(columns), path, use_dictionary=False)


def write_parquet_directory(path, n_rows):
    """Write 16 float64 columns, in files of a million rows."""
    path.mkdir()
    for index, part in enumerate(iter_blobs(n_rows, 16, "f8")):
        pd.DataFrame(part).add_prefix("x").to_parquet(path / f"part-{index}.parquet", use_dictionary=False)


def write_dense_h5ad(path, n_rows):
    """Write embeddings as the matrix of an AnnData."""
    from anndata import AnnData

    AnnData(np.concatenate(list(iter_embeddings(n_rows)))).write_h5ad(path)


def write_sparse_h5ad(path, n_rows, n_genes=20_000, n_reads=1000):
    """Write counts as a CSR matrix. Each cluster draws its reads from its own expression profile."""
    from anndata import AnnData

    rng = np.random.default_rng(2027)
    rates = rng.lognormal(0, 1.5, n_genes) * rng.lognormal(0, 0.7, (_N_CLUSTERS, n_genes))
    gene_pools = np.array([rng.choice(n_genes, 10**6, p=each / each.sum()) for each in rates], np.int32)
    parts = []
    for rows in np.array_split(np.arange(n_rows), n_rows * n_reads // _CELLS_PER_PART + 1):
        genes = np.sort(gene_pools[rows[:, None] % _N_CLUSTERS, rng.integers(0, 10**6, (len(rows), n_reads))])
        row_starts = np.arange(0, genes.size + 1, n_reads, np.int32)
        parts.append(
            sparse.csr_matrix((np.ones(genes.size, "f4"), genes.ravel(), row_starts), (len(rows), n_genes))
        )
        parts[-1].sum_duplicates()
    AnnData(sparse.vstack(parts)).write_h5ad(path)


# By file name: the writer, the number of rows, and the description of the columns.
CASES = {
    "embeddings.npy": (write_npy, 600_000, "768"),
    "embeddings.parquet": (write_parquet_vectors, 600_000, "768"),
    "embeddings.h5ad": (write_dense_h5ad, 600_000, "768"),
    "wide.npy": (partial(write_npy, n_columns=4096), 60_000, "4,096"),
    "counts.h5ad": (write_sparse_h5ad, 300_000, "20,000, sparse"),
    "parts": (write_parquet_directory, 50_000_000, "16"),
}


def _measure_with_cpu_time(*arguments):
    """Return the wall time, the peak memory with mapped pages, and the CPU time of a command, as text."""
    start = sum(os.times()[2:4])
    cost = measure_command(*arguments)
    return f"{cost}, {format_duration(sum(os.times()[2:4]) - start)} of CPU"


def measure_sizes(directory, names=tuple(CASES), fraction=1.0):
    """Yield the cost of both commands on each input, which is deleted afterwards."""
    for name in names:
        write_table, n_rows, columns = CASES[name]
        n_rows = round(n_rows * fraction)
        with tempfile.TemporaryDirectory(dir=directory) as case_directory:
            path, out = Path(case_directory, name), Path(case_directory, "out")
            write_table(path, n_rows)
            cluster_cost = _measure_with_cpu_time("cluster", path, "--out", out)
            predict_cost = _measure_with_cpu_time("predict", out, path, "--out", out / "predicted.csv")
            labels, predicted = (
                pd.read_csv(out / each, nrows=_N_SCORED_ROWS)["cluster"].to_numpy()
                for each in ("labels.csv", "predicted.csv")
            )
            if (labels != predicted).any():
                raise SystemExit(f"`predict` does not reproduce the labels of {name}.")
            yield {
                "Input": f"`{name}`, {n_rows:,} × {columns}",
                "`cluster`": cluster_cost,
                "`predict`": predict_cost,
                "k": json.loads((out / "summary.json").read_text())["k"],
                "ARI": f"{compute_ari(labels, np.arange(len(labels)) % _N_CLUSTERS):.3f}",
            }


def main():
    """Print a table for the requested cases."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", choices=CASES, help=f"any of {', '.join(CASES)}")
    parser.add_argument("--fraction", type=float, default=1, help="of each case's rows")
    parser.add_argument("--directory", type=Path, help="for the inputs; default: the temporary directory")
    options = parser.parse_args()
    rows = measure_sizes(options.directory, options.names or CASES, options.fraction)
    print(tabulate(list(rows), "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
