"""Every method through the Python API at two sizes, and through the command line at the smaller one."""

from functools import partial

from benchmarks.inputs import prepare_case, prepare_consensus
from benchmarks.measure import format_duration, measure_call, measure_command
from ensemble_cli.errors import InputError
from ensemble_cli.methods.registry import list_methods

# Slower methods are measured on fewer rows.
_SLOW_METHODS = {"ceam", "fsceoga1", "hgpa", "dtcr", "rtfn"}
_MEDIUM_SPEED_METHODS = {
    "ecpcs-hc",
    "usenc",
    "hbgf",
    "svc",
    "pvc",
    "bvc",
    "isc",
    "nmf",
    "mcla",
    "eac",
    "weac",
    "lwea",
    "fcesqp",
}
# The time of the deep methods is linear in the epochs, so a few suffice.
_N_EPOCHS = 10


def _choose_row_count(method):
    """Return the smaller of the two sizes at which `method` is measured."""
    if method.quadratic_bytes_per_member:
        return 50
    if method.quadratic_bytes or method.name in _SLOW_METHODS:
        return 200
    return 2_000 if method.name in _MEDIUM_SPEED_METHODS else 10_000


def measure_methods(directory):
    """Yield the cost of each method, and the growth of its time with ten times the rows."""
    for name, method in list_methods().items():
        try:
            method.check_installed()
        except InputError:
            yield {"Method": name, "Rows": "not installed"}
            continue
        title = f"{name} (reconstructed)" if method.reconstruction else name
        params = {}
        if "epochs" in method.parameters:
            params["epochs"] = _N_EPOCHS
            title += f", {_N_EPOCHS} epochs"

        n_rows = _choose_row_count(method)
        small_case = prepare_case(directory, n_rows)
        large_case = prepare_case(directory, 10 * n_rows)
        prepare_workload = partial(prepare_consensus, params=params)
        small_cost = measure_call(prepare_workload, small_case, name)
        large_cost = measure_call(prepare_workload, large_case, name)
        growth = large_cost.seconds / small_cost.seconds

        options = ["--k", small_case.k, "--method", name, "--out", directory / "labels.csv"]
        options += [f"--param={key}={value}" for key, value in params.items()]
        if method.needs_features:
            options += ["--data", small_case.features_path]
        command_cost = measure_command("consensus", small_case.labels_path, *options)
        yield {
            "Method": title,
            "Rows": f"{n_rows:,}",
            "Command": format_duration(command_cost.seconds),
            "API": small_cost,
            "API at 10× the rows": large_cost,
            "Growth": f"{growth:.1f}×" if growth < 1 else f"{growth:.0f}×",
        }
