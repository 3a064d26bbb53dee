"""EC-CMS and SDGCA on 20 members of published pools, relative to SciPy's EAC. Needs ../shared/pools."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from benchmarks import peers
from benchmarks.inputs import Case
from benchmarks.measure import measure_call
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.coassociation.ecpcs import compute_propagated_similarity
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.threads import limit_threads

POOL_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "pools"
# Hyperparameter settings that show the gain from cached intermediates.
EC_CMS_GRID = [{"alpha": alpha, "lam": lam} for alpha in (0.85, 0.95) for lam in (0.01, 0.1, 0.4)]
# Long enough that on MNIST both our methods and the peer get the best of four runs.
_REPEAT_BELOW_SECONDS = 15


def compare_with_scipy(directory):
    """Yield the cost of each method on MNIST and USPS."""
    for name in ("MNIST", "USPS"):
        if not (POOL_DIRECTORY / f"{name}.mat").exists():
            yield {"Input": name, "Job": f"skipped: needs ../shared/pools/{name}.mat"}
            continue
        case = _prepare_published_case(directory, name)
        jobs = {"ec-cms": partial(_prepare_runs, "ec-cms"), "sdgca": partial(_prepare_runs, "sdgca")}
        if name == "MNIST":
            jobs |= {f"{job}, one thread": partial(prepare, n_threads=1) for job, prepare in jobs.items()}
            prepare_grid = partial(_prepare_runs, "ec-cms", settings=EC_CMS_GRID)
            jobs["ec-cms, six settings on one ensemble"] = prepare_grid
            jobs["ec-cms, six settings without the cache"] = partial(prepare_grid, reuse_ensemble=False)
        peer_cost = measure_call(peers.prepare_scipy_eac, case, repeat_below_seconds=_REPEAT_BELOW_SECONDS)
        yield _build_row(name, "SciPy's EAC", peer_cost, peer_cost)
        for job, prepare in jobs.items():
            cost = measure_call(prepare, case, repeat_below_seconds=_REPEAT_BELOW_SECONDS)
            yield _build_row(name, job, cost, peer_cost)


def _build_row(dataset_name, job, cost, peer_cost):
    """Build a row of the table, with the time as a multiple of the peer's."""
    relative_time = cost.seconds / peer_cost.seconds
    return {
        "Input": dataset_name,
        "Job": job,
        "Cost": cost,
        "Time relative to the peer": f"{relative_time:.1f}",
    }


def _prepare_published_case(directory, name):
    """Save 20 random base clusterings of the published pool `name`."""
    pool = loadmat(POOL_DIRECTORY / f"{name}.mat")
    labels = pool["members"].astype(np.int32)
    case = Case(name, None, directory / f"{name}-pool-20.npy", len(np.unique(pool["gt"])))
    np.save(case.labels_path, labels[:, np.random.default_rng(0).permutation(labels.shape[1])[:20]])
    return case


def _prepare_runs(method_name, case, *, settings=(None,), reuse_ensemble=True, n_threads=None):
    """Return a workload that runs the method with each of `settings`, on one new ensemble or on one each."""
    method = get_method(method_name)
    labels = np.load(case.labels_path)

    def run_settings(rows=slice(None)):
        with limit_threads(n_threads):
            ensemble = Ensemble(labels[rows])
            for params in settings:
                method.run(ensemble if reuse_ensemble else Ensemble(labels[rows]), case.k, params=params)

    run_settings(slice(None, None, 25))  # loads the compiled kernels
    # SDGCA's random walks use other kernels at the full size.
    compute_propagated_similarity(Ensemble(labels), 20)
    return run_settings
