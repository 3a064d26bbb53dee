"""`python -m benchmarks [--keep DIR] [PART ...]` prints a Markdown table for each part."""

import argparse
import platform
import sys
import tempfile
import traceback
from pathlib import Path
from time import perf_counter

from tabulate import tabulate

from benchmarks import (
    battery,
    commands,
    default,
    diffusion_tensor,
    established,
    estimators,
    methods,
    papers,
    ratios,
    recent,
    scale,
    size,
)
from benchmarks.measure import format_duration
from ensemble_cli.numerics.simd.processor import describe_processor
from ensemble_cli.numerics.threads import get_thread_count

# Each function takes the working directory, and yields the rows of its table.
# These are the tables of docs/performance.md, in its order.
DEFAULT_PARTS = {
    "small": default.measure_small_table,
    "large": default.measure_large_table,
    "embeddings": default.compare_with_evoc,
    "battery": battery.compare_with_umap,
    "estimators": estimators.measure_estimator_overhead,
    "ratios": ratios.measure_ratios,
}
PARTS = DEFAULT_PARTS | {
    "tables": default.measure_other_tables,
    "sizes": size.measure_sizes,
    "recent": recent.compare_with_scipy,
    "established": established.compare_with_transcriptions,
    "diffusion-tensor": diffusion_tensor.compare_with_transcriptions,
    "pools": papers.measure_ensemble_generation,
    "solver": papers.measure_fcesqp_solver,
    "protocols": papers.measure_protocols,
    "linkage": scale.compare_with_scipy,
    "million": scale.measure_large_ensembles,
    "methods": methods.measure_methods,
    "commands": commands.measure_commands,
}


def run_part(name, directory):
    """Print the part's table, and return whether it is complete. An error does not stop the other parts."""
    start_time, rows, is_complete = perf_counter(), [], True
    try:
        rows.extend(PARTS[name](directory))
    except Exception:
        traceback.print_exc()
        is_complete = False
    heading = f"## {name}" if is_complete else f"## {name} (failed)"
    print(f"{heading}\n\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}\n", flush=True)
    print(f"{name} took {format_duration(perf_counter() - start_time)}", file=sys.stderr)
    return is_complete


def main():
    """Run the requested parts, and exit with status 1 if any failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        choices=PARTS,
        help=f"any of %(choices)s; default: {', '.join(DEFAULT_PARTS)}",
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="work in this directory, and keep the inputs and results"
    )
    options = parser.parse_args()
    print(f"{describe_processor()}, threads: {get_thread_count()}, Python {platform.python_version()}\n")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (options.keep or Path(temporary_directory)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        outcomes = [run_part(name, directory) for name in options.parts or DEFAULT_PARTS]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
