"""Pickling of a callable by value, and a hash of everything that the pickle holds."""

import dis
import functools
import hashlib
import io
import os
import pickle
import sys
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAliasType

import cloudpickle

from ensemble_cli.experiments.plugins.user_files import is_user_file

# The attributes of a code object that determine what it does, unlike its file name and line numbers.
_CODE_ATTRIBUTES = [
    "co_argcount",
    "co_posonlyargcount",
    "co_kwonlyargcount",
    "co_flags",
    "co_code",
    "co_exceptiontable",
    "co_consts",
    "co_names",
    "co_varnames",
    "co_freevars",
    "co_cellvars",
]
# Attributes of a class that hold its position or the interpreter's caches.
_VOLATILE_CLASS_ATTRIBUTES = {
    "__annotate_func__",
    "__annotations_cache__",
    "__dict__",
    "__firstlineno__",
    "__slotnames__",
    "__weakref__",
    "_abc_impl",
}
# In the state of a function. It lists the submodules that happen to be imported.
_SUBMODULES_KEY = "_cloudpickle_submodules"
# Attributes of a module that belong to the import system or to `warnings`.
_IMPORT_ATTRIBUTES = {"__builtins__", "__cached__", "__loader__", "__spec__", "__warningregistry__"}
# Code that has one of these names may read environment variables.
_ENVIRONMENT_NAMES = {"environ", "environb", "getenv", "getenvb"}
_CACHED_FUNCTION_TYPE = type(functools.cache(len))


class PickledValue(NamedTuple):
    """A pickle that needs none of the user's modules, except those that its functions import themselves."""

    payload: bytes
    checksum: str  # equal for equal code and values, also in another process
    imported_names: set[str]  # the top-level modules of the import statements in its functions


def pickle_by_value(value: Any) -> PickledValue:
    """Pickle `value` with all user code and all global and closure values to which it refers.

    The checksum also covers the installed packages that it names and, if it may read them, the environment
    variables.
    """
    payload, canonical_payload = io.BytesIO(), io.BytesIO()
    _ByValuePickler(payload).dump(value)
    pickler = _CanonicalPickler(canonical_payload)
    pickler.dump(value)
    if "__main__" in pickler.imported_names:
        raise pickle.PicklingError("it imports __main__, which is another module in a worker")
    package_names = (pickler.package_names | pickler.imported_names) - sys.stdlib_module_names
    context = [
        sys.implementation.cache_tag,  # the meaning of bytecode depends on the Python version
        [(name, _list_package_files(name)) for name in sorted(package_names)],
        sorted(os.environ.items()) if pickler.reads_environment else None,
    ]
    digest = hashlib.sha256(canonical_payload.getbuffer())
    digest.update(ascii(context).encode())
    return PickledValue(payload.getvalue(), digest.hexdigest(), pickler.imported_names)


class _ModuleCopy:
    """An unpickled user module. Unlike a module, it can adopt the globals of its unpickled functions."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.__dict__ = namespace


class _ByValuePickler(cloudpickle.Pickler):
    """cloudpickle, extended from `__main__` to all user modules, whose files may differ from their state."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            return self._reduce_module(obj) if _is_user_module(obj) else NotImplemented
        if isinstance(obj, FunctionType | type):
            with _register_if_user_module(sys.modules.get(obj.__module__)):
                try:
                    return super().reducer_override(obj)
                except NameError:  # an annotation uses a name that is imported only for type checks
                    return super().reducer_override(_copy_with_string_annotations(obj))
        module = sys.modules.get(str(getattr(obj, "__module__", "")))
        if isinstance(obj, _CACHED_FUNCTION_TYPE) and not _is_installed_attribute(obj, module):
            return _cache_function, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, TypeAliasType) and not _is_installed_attribute(obj, module):
            return functools.partial(TypeAliasType, type_params=obj.__type_params__), (
                obj.__name__,
                obj.__value__,
            )
        reduces_itself = module is sys.modules["__main__"] and type(obj) not in self.dispatch_table
        if reduces_itself and isinstance(name := obj.__reduce_ex__(self.proto), str):
            raise pickle.PicklingError(f"{name} can be pickled only by its name, which a worker lacks")
        return NotImplemented

    def _reduce_module(self, module: ModuleType) -> tuple[Any, ...]:
        """Reduce a module to its attributes. They are set after its creation, so imports may be circular."""
        attributes = {name: value for name, value in vars(module).items() if name not in _IMPORT_ATTRIBUTES}
        namespace = self.globals_ref.setdefault(id(vars(module)), {"__name__": module.__name__})
        return _ModuleCopy, (namespace,), attributes


class _CanonicalPickler(_ByValuePickler):
    """A pickler whose output is only hashed. It omits what differs between equal definitions."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.package_names: set[str] = set()  # of the objects that are pickled by reference
        self.imported_names: set[str] = set()
        self.reads_environment = False
        self._strings: dict[str, str] = {}

    def reducer_override(self, obj: Any) -> Any:
        reduction = super().reducer_override(obj)
        if reduction is NotImplemented:
            module_name = obj.__name__ if isinstance(obj, ModuleType) else getattr(obj, "__module__", None)
            if isinstance(module_name, str) and not _is_user_module(sys.modules.get(module_name)):
                self.package_names.add(module_name.partition(".")[0])
        elif isinstance(obj, type) and len(reduction) > 2:  # by value, for which cloudpickle adds a random id
            state = {name: item for name, item in vars(obj).items() if name not in _VOLATILE_CLASS_ATTRIBUTES}
            return tuple, (type(obj), obj.__qualname__, obj.__bases__), state
        return reduction

    def persistent_id(self, obj: Any) -> Any:
        """Return a canonical substitute for `obj`, or None. Pickle calls this on every object."""
        if type(obj) is str:  # pickle distinguishes equal strings by their identity
            return self._strings.setdefault(obj, obj)
        if type(obj) in (set, frozenset):  # their order depends on the process's hash seed
            return type(obj), sorted(obj, key=repr)
        if type(obj) is dict and _SUBMODULES_KEY in obj:
            return {key: value for key, value in obj.items() if key != _SUBMODULES_KEY}
        if type(obj) is CodeType:
            self.imported_names.update(_iter_imported_names(obj))
            self.reads_environment |= not _ENVIRONMENT_NAMES.isdisjoint(obj.co_names)
            values = [getattr(obj, name) for name in _CODE_ATTRIBUTES]
            # The compiler shares equal tuples between the functions of one cell.
            return [list(value) if isinstance(value, tuple) else value for value in values]
        return None


def _is_user_module(module: ModuleType | None) -> bool:
    """Return whether `module` is `__main__`, or Python source or a namespace package of the user's."""
    if not isinstance(module, ModuleType):
        return False
    attributes = vars(module)
    if file := attributes.get("__file__"):
        is_user_source = file.endswith(".py") and os.path.isabs(file) and is_user_file(file)  # noqa: PTH117
        return is_user_source or module.__name__ == "__main__"
    if spec := attributes.get("__spec__"):
        return any(map(is_user_file, spec.submodule_search_locations or []))
    return module.__name__ == "__main__"


def _is_installed_attribute(value: Any, module: ModuleType | None) -> bool:
    """Return whether a worker finds `value` by its name in an installed `module`."""
    return not _is_user_module(module) and getattr(module, value.__name__, None) is value


@contextmanager
def _register_if_user_module(module: ModuleType | None) -> Iterator[None]:
    """Make cloudpickle treat a user module like `__main__` within the block."""
    if not _is_user_module(module) or vars(module)["__name__"] in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _copy_with_string_annotations(function: Any) -> FunctionType:
    """Copy `function`, with annotations that need no evaluation."""
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        argdefs=function.__defaults__,
        closure=function.__closure__,
        kwdefaults=function.__kwdefaults__,
    )
    copy.__annotations__ = get_annotations(function, format=Format.STRING)
    vars(copy).update(vars(function))
    return copy


def _cache_function(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    """Rebuild a function of `functools.lru_cache`, which pickle would store by name."""
    return functools.lru_cache(**parameters)(function)


def _iter_imported_names(code: CodeType) -> Iterator[str]:
    """Yield the top-level module of each import statement in `code`."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME" and instruction.argval:
            yield instruction.argval.partition(".")[0]


def _list_package_files(name: str) -> list[tuple[str, int, int]]:
    """Return the name, size and modification time of each file of an installed package.

    A version would miss a reinstallation with other code, and reading all of PyTorch would take seconds.
    """
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    if spec is None:
        return []
    paths = [Path(spec.origin)] if spec.has_location and spec.origin else []
    roots = list(spec.submodule_search_locations or [])
    if any(is_user_file(str(path)) for path in [*paths, *roots]):
        return []  # a worker tracks the user files that it imports
    for root in roots:
        for directory, subdirectories, file_names in Path(root).walk():
            subdirectories[:] = set(subdirectories) - {"__pycache__", "tests"}
            paths += [directory / file_name for file_name in file_names]
    statuses = ((path.name, path.lstat()) for path in paths)
    return sorted((file_name, status.st_size, status.st_mtime_ns) for file_name, status in statuses)
