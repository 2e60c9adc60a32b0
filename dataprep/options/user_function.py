"""The function of --map or --filter: load it, send it to the workers, and notice an edit."""

import contextlib
import inspect
import os
import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from dataprep.errors import FunctionError, UsageError
from dataprep.options.function_hash import fingerprint, user_modules
from dataprep.support.wording import preview

# Stands for a function in a manifest, and for a Python callable in an advised command.
PLACEHOLDER = "FILE.py:NAME"
# A function may change its own state, such as a cache, and that is no edit. This maps the
# fingerprint at the end of a build to the fingerprint at its start.
_before_own_changes: dict[str, str] = {}
# In a worker, the latest functions by their tokens. A cluster's workers outlive a build.
_loaded: dict[str, Callable[[Any], Any]] = {}
_MOST_LOADED = 16


class UserFunction:
    """A callable, or a function in a file. A worker gets the file's text, and runs that itself."""

    def __init__(self, flag: str, given: Any) -> None:
        self.flag, self._source = flag, b""
        if isinstance(given, str):
            path, _, self._name = given.rpartition(":")
            self.label, self._path = given, os.path.abspath(os.path.expanduser(path))
            if not path.endswith(".py") or not os.path.isfile(self._path):
                cause = (
                    f"there is no file {path}" if path.endswith(".py") else "that is no function"
                )
                raise UsageError(f"{flag} is {preview(given)}, and {cause}. Write {PLACEHOLDER}.")
            self._source = Path(self._path).read_bytes()
            with self.running(lambda: path):
                given = _from_file(self._path, self._source, self._name)
        else:
            self.label = getattr(given, "__name__", type(given).__name__)
        if not callable(given):
            raise UsageError(f"{flag} is {preview(self.label)}, which names no function.")
        if inspect.iscoroutinefunction(given):
            raise UsageError(f"{flag} {self.label} is async. Call it with asyncio.run in a def.")
        self._function: Callable[[Any], Any] = given
        found = fingerprint(given, self._source)
        self.fingerprint = _before_own_changes.get(found, found)
        # Where results are kept that no chunk of a build will hold. See `sources/user_map.py`.
        self.results_folder: Path | None = None

    @classmethod
    def of(cls, flag: str, given: Any) -> "UserFunction":
        return given if isinstance(given, cls) else cls(flag, given)

    def __str__(self) -> str:
        """As a command would name it."""
        return self.label if self._source else PLACEHOLDER

    def __call__(self, value: Any) -> Any:
        return self._function(value)

    def note_own_changes(self) -> None:
        """Call this once a build has ended, in whatever way."""
        _before_own_changes[fingerprint(self._function, self._source)] = self.fingerprint

    @contextlib.contextmanager
    def running(self, place: Callable[[], str]) -> Iterator[None]:
        """Surrounds the calls for a chunk. `place` gives the file and the line of the row at hand.
        What the function prints goes to stderr, since stdout has our results."""
        is_main = threading.current_thread() is threading.main_thread()
        with contextlib.redirect_stdout(sys.stderr) if is_main else contextlib.nullcontext():
            try:
                yield
            except (Exception, SystemExit) as error:
                raise _failure(f"{place()}: {self.flag} {self.label}", error) from None

    @cached_property
    def _loader(self) -> Callable[[], Any] | None:
        """A picklable callable that returns the function, or None if the function can't pickle."""
        import cloudpickle

        if self._source:
            return partial(_from_file, self._path, self._source, self._name)
        # By value, since a cluster may not have the user's modules. Else by name.
        for modules in (user_modules(self._function), []):
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            try:
                return partial(cloudpickle.loads, cloudpickle.dumps(self._function))
            except Exception:  # each object raises its own error
                continue
            finally:
                for module in modules:
                    cloudpickle.unregister_pickle_by_value(module)
        return None

    @property
    def can_be_sent(self) -> bool:
        return self._loader is not None

    @cached_property
    def _token(self) -> str:
        return uuid.uuid4().hex

    def __getstate__(self) -> dict[str, Any]:
        sent: Any = self._function
        if not isinstance(sent, _Sent):  # Dask's scheduler pickles what it has unpickled
            sent = _Sent(self._token, self._loader)
        return {"flag": self.flag, "label": self.label, "_function": sent}


class _Sent(NamedTuple):
    """The function as it travels with each task. A worker loads the function once a build."""

    token: str
    loader: Any

    def __call__(self, value: Any) -> Any:
        if self.token not in _loaded:
            from dataprep.support.processes import show_pandas

            show_pandas()
            _loaded[self.token] = self.loader()
            for old in list(_loaded)[:-_MOST_LOADED]:
                del _loaded[old]
        return _loaded[self.token](value)


def _from_file(path: str, source: bytes, name: str) -> Any:
    """The file may import its neighbours, as a script can."""
    if os.path.dirname(path) not in sys.path:
        sys.path.append(os.path.dirname(path))
    module = ModuleType(f"dataprep_user_{Path(path).stem}")
    module.__file__, sys.modules[module.__name__] = path, module
    exec(compile(source, path, "exec"), vars(module))
    return getattr(module, name, None)


def _failure(subject: str, error: BaseException) -> FunctionError:
    """With the user's own frames, and none of ours."""
    report = traceback.TracebackException.from_exception(error)
    ours = (str(Path(__file__).parents[1]) + os.sep, contextlib.__file__)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return FunctionError(
        f"{subject} raised {type(error).__name__}. Mend the function or the row. If you change "
        "neither, the same build goes on after its finished chunks.\n"
        + "".join(report.format()).rstrip()
    )
