"""A hash of what a user's function does, which is the same in every run until that is edited.

It covers the function's code and, in turn, all that the code names: helpers, constants, defaults
and closures. Line numbers and the names of notebook cells are left out. A library counts by its
name alone.
"""

import hashlib
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
_BOOKKEEPING = ("__firstlineno__", "__slotnames__", "__dataclass_fields__", "_abc_impl")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}")


def fingerprint(function: Any, source: bytes) -> str:
    digest = hashlib.sha256(source)
    for word in _Walk().words(function):
        digest.update(word.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()


def user_modules(function: Any) -> list[ModuleType]:
    """The modules that a function draws on, and that are no installed library."""
    walk = _Walk()
    for _ in walk.words(function):
        pass
    return [sys.modules[name] for name in walk.modules if name in sys.modules]


class _Walk:
    def __init__(self) -> None:
        self.modules: set[str] = set()
        # By their ids. Holding the objects keeps those ids from being used again.
        self._seen: dict[int, Any] = {}

    def _is_users(self, module_name: str | None) -> bool:
        package = (module_name or "").partition(".")[0]
        file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
        if package in (*sys.stdlib_module_names, "dataprep") or file.startswith(_LIBRARY_FOLDERS):
            return False
        self.modules.add(module_name or "")
        return True

    def words(self, value: Any, names: tuple[str, ...] = ()) -> Iterator[str]:
        """The words to hash for a value. `names` are the names in the code that uses the value. Of
        a module, only the attributes with those names are hashed."""
        if value is None or isinstance(value, str | bytes | int | float):
            yield repr(value)
        elif isinstance(value, Set):
            yield from sorted("".join(_Walk().words(item)) for item in value)
        elif isinstance(value, tuple):
            yield f"{len(value)} items"
            for item in value:
                yield from self.words(item, names)
        elif isinstance(value, ModuleType):
            yield value.__name__
            if self._is_users(value.__name__):
                # Without the names that are taken here, since two modules may import each other.
                taken = [name for name in names if name in vars(value)]
                others = tuple(name for name in names if name not in taken)
                yield from self.words(tuple(vars(value)[name] for name in taken), others)
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            if isinstance(value, FunctionType) and self._is_users(
                value.__globals__.get("__name__")
            ):
                names = _names_in(value.__code__)
                yield from self.words(_parts_of_function(value, names), names)
            else:
                yield from self.words(self._parts(value), names)

    def _parts(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, Mapping):
            return tuple(value.items())
        if isinstance(value, list):
            return tuple(value)
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return (value.fget,)
        if isinstance(value, type) and self._is_users(value.__module__):
            own = (item for name, item in vars(value).items() if name not in _BOOKKEEPING)
            return value.__bases__, *own
        if self._is_users(type(value).__module__):
            return type(value), object.__getstate__(value)
        if callable(value) and inspect.unwrap(value) is not value:  # as by functools.cache
            return (inspect.unwrap(value),)
        if hasattr(value, "to_numpy"):  # a frame prints only its first and last rows
            value = value.to_numpy()
        if hasattr(value, "tolist") and not isinstance(value, type):
            return (value.tolist(),)
        return (_ADDRESS.sub("", repr(value)),)


def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = (_names_in(part) for part in code.co_consts if isinstance(part, CodeType))
    return sum(inner, code.co_names)


def _parts_of_function(function: FunctionType, names: tuple[str, ...]) -> tuple[Any, ...]:
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            used.append(cell.cell_contents)
    return function.__code__, function.__defaults__, function.__kwdefaults__, *used
