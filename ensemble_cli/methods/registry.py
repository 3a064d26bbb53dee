"""The registry of methods by name: the built-in ones, and those of other packages' entry points."""

import pkgutil
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.errors import InputError
from ensemble_cli.methods.method import BUILTIN_METHODS, Method
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.text import suggest_choice

# Another package registers a method by an entry point in this group.
ENTRY_POINT_GROUP = "ensemble_cli.methods"
# The default method is in a higher layer than this package, which therefore knows it only by name.
_DEFAULT_METHOD = "auto"
_DEFAULT_METHOD_MODULE = "ensemble_cli.multiview.auto"


def register_method[Function: Callable[..., Any]](
    name: str,
    *,
    version: int = 1,
    reconstruction: str | None = None,
    needs_features: bool = False,
    uses_ensemble: bool = True,
    accepts_missing_labels: bool = False,
    fuzzy: bool = False,
    min_members: int = 1,
    ensemble_generator: Callable[..., Ensemble] | None = None,
    similarity: Callable[..., Floats] | None = None,
    quadratic_bytes: float = 0,
    quadratic_bytes_per_member: float = 0,
    on_microclusters: bool = False,
    depends_on_row_order: bool = False,
    requires: str | None = None,
) -> Callable[[Function], Function]:
    """Return a decorator that registers a built-in consensus function.

    The function is called as ``function(ensemble, k, **hyperparameters)``, with `seed` as well if it declares
    that parameter. It returns one label per object, or a `ConsensusResult`. Its signature declares the
    hyperparameters, with their types and defaults. Its publication belongs in ``references.toml``.

    Parameters
    ----------
    name : str
        The name in configs, on the command line and in the Python API.
    version : int, default=1
        Increment it when the method's results change, so that stored runs are recomputed.
    reconstruction : str, optional
        For a method whose sources are incomplete: which parts are ours and not the authors'. Reports mark
        the method as reconstructed.
    needs_features : bool, default=False
        Whether the function reads ``ensemble.features``.
    uses_ensemble : bool, default=True
        False for a baseline that clusters the features and ignores the base clusterings.
    accepts_missing_labels : bool, default=False
        Whether a base clustering may leave objects unlabelled.
    fuzzy : bool, default=False
        Whether the result has fuzzy memberships.
    min_members : int, default=1
        The minimum number of base clusterings.
    ensemble_generator : callable, optional
        ``ensemble_generator(features, k, *, seed, **hyperparameters)``, for a method that generates its own
        base clusterings. Its hyperparameters count among the method's.
    similarity : callable, optional
        ``similarity(ensemble, rows, **hyperparameters)``, the method's similarity matrix between the objects
        `rows`, for the report. A method that learns it by iteration returns `Diagnostics` instead.
    quadratic_bytes : float, default=0
        The peak memory per pair of rows. A run that would not fit is rejected before it starts.
    quadratic_bytes_per_member : float, default=0
        What each base clustering adds to `quadratic_bytes`.
    on_microclusters : bool, default=False
        Whether the rows of `quadratic_bytes` are the microclusters, and not all objects.
    depends_on_row_order : bool, default=False
        Whether the function's result depends on the indices of the objects. It then receives the hard labels
        alone, in an order shuffled by the seed, and identical rows get their most frequent consensus label.
    requires : str, optional
        An optional module that the function imports: a key of `resources.EXTRA_BY_MODULE`.

    Returns
    -------
    decorator : callable
        Registers a function and returns it unchanged.
    """

    def decorator(function: Function) -> Function:
        BUILTIN_METHODS[name] = Method(
            name,
            function,
            version=version,
            reconstruction=reconstruction,
            needs_features=needs_features,
            uses_ensemble=uses_ensemble,
            accepts_missing_labels=accepts_missing_labels,
            fuzzy=fuzzy,
            min_members=min_members,
            ensemble_generator=ensemble_generator,
            similarity=similarity,
            quadratic_bytes=quadratic_bytes,
            quadratic_bytes_per_member=quadratic_bytes_per_member,
            on_microclusters=on_microclusters,
            depends_on_row_order=depends_on_row_order,
            requires=requires,
        )
        return function

    return decorator


def get_method(name: str) -> Method:
    """Return the built-in method `name`, or else load the entry point with that name."""
    if name == _DEFAULT_METHOD:  # spares `ensemble cluster` the import of all others
        import_module(_DEFAULT_METHOD_MODULE)
        return BUILTIN_METHODS[name]
    builtin_methods = _load_builtin_methods()
    if name in builtin_methods:
        return builtin_methods[name]
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name not in plugins.names:
        advice = suggest_choice(str(name), sorted({*builtin_methods, *plugins.names}))
        raise InputError(f"there is no method {name!r}. {advice}", parameter="method", value=name)
    try:
        return Method.from_function(name, plugins[name].load())
    except Exception as error:  # importing another package can raise anything
        raise InputError(
            f"the method {name!r} failed to load from its entry point {plugins[name].value}: {error!r}",
            parameter="method",
            value=name,
        ) from error


def list_methods() -> dict[str, Method]:
    """Return all methods by name, in alphabetical order."""
    names = {*_load_builtin_methods(), *entry_points(group=ENTRY_POINT_GROUP).names}
    return {name: get_method(name) for name in sorted(names)}


def _iter_method_modules() -> Iterator[str]:
    """Yield the modules of this package and of each family, and the module that registers `auto`.

    The modules inside a paper's own package are not listed, so they may import an optional dependency.
    """
    directory = Path(__file__).parent
    for module in pkgutil.iter_modules([directory], f"{__package__}."):
        yield module.name
        if module.ispkg:
            family_directory = directory / module.name.rpartition(".")[2]
            yield from (child.name for child in pkgutil.iter_modules([family_directory], f"{module.name}."))
    yield _DEFAULT_METHOD_MODULE


@cache
def _load_builtin_methods() -> dict[str, Method]:
    """Import the modules that register the built-in methods, and return those methods."""
    for module_name in _iter_method_modules():
        if not module_name.rpartition(".")[2].startswith("_"):  # a private module may need an extra
            import_module(module_name)
    return BUILTIN_METHODS
