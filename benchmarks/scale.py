"""Consensus functions on large ensembles, relative to SciPy's EAC and to ccHBGF."""

from functools import partial

from benchmarks import peers
from benchmarks.inputs import prepare_case, prepare_consensus, prepare_fine_case
from benchmarks.measure import measure_call

# These are also timed together on one ensemble, whose intermediates they share.
FREC_BASELINES = ("lwea", "lwgp", "pta", "ptgp", "ecpcs-hc", "ecpcs-mc")
# Average linkage in linear memory.
LINKAGE_METHODS = ("eac", "weac", "lwea")


def compare_with_scipy(directory):
    """Yield the cost of the co-association methods on up to 20,000 rows. A job is a tuple of methods."""
    small_jobs = [FREC_BASELINES, *((name,) for name in LINKAGE_METHODS)]
    large_jobs = [(name,) for name in (*LINKAGE_METHODS, "ecpcs-hc", "pta", "ptgp")]
    for source, n_members, jobs in (
        ("segment", 100, small_jobs),
        ("letter", 20, large_jobs),
        (20_000, 20, large_jobs),
    ):
        case = prepare_case(directory, source, n_members)
        peer_cost = measure_call(peers.prepare_scipy_eac, case)
        yield _build_row(case, "SciPy's EAC", peer_cost, peer_cost)
        for names in jobs:
            yield _build_row(case, ", ".join(names), measure_call(prepare_consensus, case, *names), peer_cost)


def measure_large_ensembles(directory):
    """Yield the cost of the scalable methods on 100,000 and 1,000,000 rows."""
    case = prepare_case(directory, 100_000)
    for name in LINKAGE_METHODS:
        yield _build_row(case, name, measure_call(prepare_consensus, case, name))
    prepare_exact = partial(prepare_consensus, params={"reliabilities": "exact"})
    yield _build_row(case, "frec, exact", measure_call(prepare_exact, case, "frec"))

    coarse_case = prepare_case(directory, 1_000_000)
    for case in (prepare_fine_case(coarse_case), coarse_case):
        peer_cost = measure_call(peers.prepare_cchbgf, case)
        yield _build_row(case, "cchbgf", peer_cost, peer_cost)
        for name in ("spectral", "lwgp", "sec"):
            yield _build_row(case, name, measure_call(prepare_consensus, case, name), peer_cost)
    for name in ("frec", "fcesqp"):
        yield _build_row(coarse_case, name, measure_call(prepare_consensus, coarse_case, name))


def _build_row(case, job, cost, peer_cost=None):
    """Build a row of the table, with the time as a multiple of the peer's if there is one."""
    return {
        "Input": case.title,
        "Job": job,
        "Cost": cost,
        "Time relative to the peer": f"{cost.seconds / peer_cost.seconds:.2f}" if peer_cost else "",
    }
