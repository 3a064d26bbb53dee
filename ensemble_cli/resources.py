"""What the installation provides: the shipped files and the optional dependencies."""

from importlib.util import find_spec
from pathlib import Path

from ensemble_cli.errors import InputError
from ensemble_cli.messages import MessageLike

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# A wheel carries the shipped files inside the package; a checkout has them beside it.
_WHEEL_ROOT = _PACKAGE_DIRECTORY / "_shipped"
_ROOT = _WHEEL_ROOT if _WHEEL_ROOT.is_dir() else _PACKAGE_DIRECTORY.parent

CONFIG_DIRECTORY = _ROOT / "configs"
DATA_DIRECTORY = _ROOT / "data"
PINNED_DIRECTORY = _ROOT / "results" / "pinned"

# The extra of pyproject.toml that installs each optional module.
EXTRA_BY_MODULE = {
    "distributed": "dask",
    "h5py": "hdf5",
    "mtkahypar": "graph",
    "pyarrow": "parquet",
    "pymetis": "graph",
    "torch": "deep",
}


def require_module(module: str, required_by: MessageLike) -> None:
    """Raise an InputError with the install command if the optional `module` is absent. It is not imported."""
    if find_spec(module) is None:
        raise InputError(
            t"{required_by} requires {module}, which is not installed. "
            t'In the project directory, run: pip install ".[{EXTRA_BY_MODULE[module]}]"'
        )
