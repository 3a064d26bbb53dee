"""The import rules of docs/development.md."""

import ast
from functools import cache
from itertools import zip_longest
from pathlib import Path

import ensemble_cli

PACKAGE_DIRECTORY = Path(ensemble_cli.__file__).parent

# For each package, its layers from the lowest. "*" stands for the modules that are not named.
LAYERS = {
    (): [
        "*",
        "numerics",
        "metrics",
        "io",
        "preprocessing",
        "datasets",
        "ensembles",
        "methods",
        "multiview",
        "clustering",
        "experiments",
        "reports",
        "api",
        "estimators",
        "cli",
    ],
    ("numerics",): ["arrays", "jit", "threads", "simd", "*", "graphs"],
    ("api",): ["front", "*"],
    ("io",): ["*", "formats", "reader"],
    ("methods",): [
        "*",
        "graph",
        "coassociation",
        "matrix_learning",
        "median_partition",
        "voting",
        "fuzzy",
        "deep",
    ],
    ("experiments",): ["timing", "store", "analysis", "plugins", "config", "*", "execution"],
    ("reports",): ["*", "tables", "figures", "pages", "clusters", "check", "publish"],
}
# These export names. The other packages export the public names of their public modules.
PACKAGES_WITH_ONE_INTERFACE = [("multiview",)]


@cache
def list_imports():
    """Return (importing module, imported name) pairs, each as a tuple of the parts of its dotted name."""
    pairs = []
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        importer = path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                pairs += [(importer, tuple((prefix + alias.name).split("."))) for alias in node.names]
    return pairs


def list_internal_imports():
    return [
        (importer, name[1:])
        for importer, name in list_imports()
        if name[0] == "ensemble_cli" and not importer[0].startswith("__") and name[1:] != ("__version__",)
    ]


def count_common_parts(first, second):
    return next(index for index, (a, b) in enumerate(zip_longest(first, [*second, ""])) if a != b)


def get_layer_index(package, child):
    layers = LAYERS.get(package, ["*"])
    return layers.index(child if child in layers else "*")


def test_every_package_and_subpackage_imports_only_from_lower_layers():
    violations = []
    for importer, name in list_internal_imports():
        depth = count_common_parts(importer, name)
        package = importer[:depth]
        if get_layer_index(package, name[depth]) > get_layer_index(package, importer[depth]):
            violations.append((".".join(importer), ".".join(name)))
    assert violations == []


def test_sibling_subpackages_all_have_a_layer():
    for package, layers in LAYERS.items():
        subpackages = {
            path.parent.name for path in PACKAGE_DIRECTORY.joinpath(*package).glob("*/__init__.py")
        }
        assert subpackages <= set(layers)


def test_a_private_name_is_imported_only_within_its_package():
    violations = [
        (".".join(importer), ".".join(name))
        for importer, name in list_internal_imports()
        for depth, part in enumerate(name)
        if part.startswith("_") and importer[:depth] != name[:depth]
    ]
    assert violations == []


def test_a_package_with_one_interface_is_imported_only_through_it():
    violations = []
    for package in PACKAGES_WITH_ONE_INTERFACE:
        exported = __import__(".".join(["ensemble_cli", *package]), fromlist=["__all__"]).__all__
        violations += [
            (".".join(importer), ".".join(name))
            for importer, name in list_internal_imports()
            if name[: len(package)] == package != importer[: len(package)]
            and name[len(package)] not in exported
        ]
    assert violations == []


def test_only_simd_and_jit_import_llvmlite_and_the_internals_of_numba():
    public_names = {("numba",), ("numba", "njit"), ("numba", "core", "event")}  # the last is the Event API
    importers = {
        importer[:2]
        for importer, name in list_imports()
        if name[0] in ("numba", "llvmlite") and name not in public_names
    }
    assert importers == {("numerics", "simd"), ("numerics", "jit")}


def test_unchecked_simd_access_stays_in_simd_and_in_kernel_modules():
    unchecked_names = {"load", "load_widened", "store", "transpose"}
    violations = {
        ".".join(importer)
        for importer, name in list_internal_imports()
        if name[:2] == ("numerics", "simd")
        and name[-1] in unchecked_names
        and importer[:2] != ("numerics", "simd")
        and not importer[-1].endswith("kernels")
    }
    assert violations == set()
