"""The names of the files that `cluster` and `consensus` write, which are checked before any slow import."""

from collections.abc import Sequence
from pathlib import Path

from ensemble_cli.outputs import check_output
from ensemble_cli.transaction import recover_directory

LABELS_FILE = "labels.csv"
LEVELS_FILE = "levels.csv"
TREE_FILE = "tree.csv"
PROFILES_FILE = "profiles.csv"
SUMMARY_FILE = "summary.json"
MODEL_FILE = "model.npz"
CLUSTER_RESULT_FILES = [LABELS_FILE, LEVELS_FILE, TREE_FILE, PROFILES_FILE, SUMMARY_FILE, MODEL_FILE]
# By the key of each table in an estimator's `bootstrap_`.
BOOTSTRAP_FILES = {key: f"bootstrap_{key}.csv" for key in ("clusters", "k", "cdf", "items", "consensus")}
_COMMON_REPORT_FILES = [
    "report.html",
    "report_clusters.csv",
    "report_evidence.csv",
    "report_heat_map.csv",
    "report_nesting.csv",
]
CLUSTER_REPORT_FILES = [*_COMMON_REPORT_FILES, "report_map.csv", "report_subclusters.csv"]
CONSENSUS_REPORT_FILES = [*_COMMON_REPORT_FILES, "report_labelings.csv"]


def list_cluster_files(*, has_bootstrap: bool = True, has_report: bool = True) -> list[str]:
    """Return the names of the files in the output directory of `cluster`."""
    return [
        *CLUSTER_RESULT_FILES,
        *(BOOTSTRAP_FILES.values() if has_bootstrap else ()),
        *(CLUSTER_REPORT_FILES if has_report else ()),
    ]


def list_report_paths(directory: Path) -> list[Path]:
    """Return either command's optional files, which are stale once `directory` has other labels."""
    names = [*CLUSTER_REPORT_FILES, *CONSENSUS_REPORT_FILES, *BOOTSTRAP_FILES.values()]
    return [directory / name for name in dict.fromkeys(names)]


def check_output_directory(directory: Path, names: Sequence[str], inputs: Sequence[Path] = ()) -> None:
    """Raise an InputError if any of the files `names` may not be written in `directory`."""
    recover_directory(directory)
    for name in names:
        check_output(directory / name, inputs=inputs)
