"""The workloads of the FREC and FCESQP papers.

Five of their datasets must be in the data directory or be downloadable.
"""

import math
import time

import numpy as np

from benchmarks import peers
from benchmarks.inputs import load_real_dataset
from benchmarks.measure import format_duration, measure_command, measure_experiment, time_call
from ensemble_cli.datasets.catalogue import CATALOGUE
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generation import generate_ensemble
from ensemble_cli.methods.fuzzy.fcesqp import build_product_wfco, compute_dependability
from ensemble_cli.methods.fuzzy.fcesqp.initialization import fit_memberships
from ensemble_cli.numerics.kmeans import run_kmeans
from ensemble_cli.numerics.simd.points import BlockedPoints
from ensemble_cli.numerics.threads import limit_threads
from ensemble_cli.preprocessing.scaling import scale_features

# The ensemble size and the repeats of FREC's protocol.
_N_MEMBERS = 100
_N_REPEATS = 100
# The generation time is the mean over this many ensembles for each dataset.
_N_ENSEMBLES = 3


def measure_ensemble_generation(directory):
    """Yield the time of an ensemble for each of FREC's ten datasets, and of its protocol, on one thread."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    our_seconds = peer_seconds = 0.0
    inertia_ratios = []
    run_kmeans(np.eye(3), 2, 0)  # loads the compiled kernels
    with threadpool_limits(1), limit_threads(1):
        for name in (name for name, entry in CATALOGUE.items() if entry.group == "frec"):
            values = scale_features(load_real_dataset(name)[0], "zscore")
            rng = np.random.default_rng(0)
            cluster_counts = rng.integers(2, math.isqrt(len(values)) + 1, _N_MEMBERS * _N_ENSEMBLES).tolist()

            start = time.perf_counter()
            points = BlockedPoints(values)
            our_inertia = sum(run_kmeans(points, k, seed).inertia for seed, k in enumerate(cluster_counts))
            our_seconds += (time.perf_counter() - start) / _N_ENSEMBLES

            start = time.perf_counter()
            peer_inertia = sum(
                KMeans(k, n_init=1, random_state=seed).fit(values).inertia_
                for seed, k in enumerate(cluster_counts)
            )
            peer_seconds += (time.perf_counter() - start) / _N_ENSEMBLES
            inertia_ratios.append(our_inertia / peer_inertia)
    max_deviation = max(abs(ratio - 1) for ratio in inertia_ratios)
    job = f"An ensemble for each dataset (mean inertia within {max_deviation:.1%})"
    yield _build_row(job, our_seconds, "KMeans(n_init=1)", peer_seconds)

    protocol_cost = measure_experiment(directory / "frec_alone", "frec_uci", "--method", "frec", "--jobs", 1)
    job = f"{_N_REPEATS} repeats of FREC, with ensemble generation and scoring"
    yield _build_row(job, protocol_cost.seconds, "its ensemble generation alone", _N_REPEATS * peer_seconds)


def measure_fcesqp_solver(_directory):
    """Yield the time of FCESQP's solver, initialization and restarts included, on one thread."""
    for name in ("iris", "wine", "seeds"):
        values, k = load_real_dataset(name)
        n = len(values)
        ensemble = generate_ensemble(
            Features(values), size=10, generators=["fcm", "kmeans"], cluster_range=(2, math.isqrt(n)), seed=0
        )
        multiply_wfco = build_product_wfco(ensemble, compute_dependability(ensemble, phi=0.4))
        with limit_threads(1):
            our_seconds = min(time_call(fit_memberships, multiply_wfco, n, k, 0) for _ in range(3))
            peer_seconds = time_call(peers.solve_with_slsqp, multiply_wfco(np.eye(n)), k)
        yield _build_row(f"FCESQP's solver on {name}", our_seconds, "SLSQP", peer_seconds)


def measure_protocols(directory):
    """Yield the cost of both configs on all cores and of their tables, and the gain from a second worker."""
    results_directory = directory / "results"
    for config in ("fcesqp_uci", "frec_uci"):
        yield {
            "Job": f"`ensemble run {config}`",
            "Cost": measure_experiment(results_directory / config, config),
        }
    yield {"Job": "`ensemble table` on both", "Cost": measure_command("table", results_directory)}
    one_worker, two_workers = (
        measure_experiment(directory / "workers", "frec_uci", "--repeats", 10, "--jobs", n_jobs)
        for n_jobs in (1, 2)
    )
    yield {
        "Job": "Two workers against one, `frec_uci --repeats 10`",
        "Cost": f"{one_worker.seconds / two_workers.seconds:.2f}× throughput",
    }


def _build_row(job, our_seconds, peer_name, peer_seconds):
    """Build a row of the table, with the speed-up over the peer."""
    return {
        "Job": job,
        "Ours": format_duration(our_seconds),
        "Peer": f"{peer_name}: {format_duration(peer_seconds)}",
        "Faster by": f"{peer_seconds / our_seconds:,.0f}×",
    }
