"""Name settings and data by their content, so that stored trials are never stale."""

import marshal
import site
import sys
import sysconfig
from types import CodeType, FunctionType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def content_key(thing: Any) -> str:
    """A hash that is the same in every process, and changes with any value or user's code."""
    return str(_Hasher().hash(thing))


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """joblib's hash, which would name a function or a class without its code."""

    def __init__(self) -> None:
        super().__init__("sha256")
        self._defined: set[int] = set()

    def save(self, thing: Any) -> None:
        if isinstance(thing, property | staticmethod | classmethod):
            thing = thing.fget if isinstance(thing, property) else thing.__func__
        if isinstance(thing, FunctionType | type | ModuleType):
            seen = id(thing) in self._defined
            self._defined.add(id(thing))
            thing = thing.__name__ if seen else _definition(thing)
        try:
            super().save(thing)
        except TypeError:  # A lock or an open file, which has no content to go by.
            self.save(type(thing))


def _definition(thing: Any) -> list[Any]:
    """A library's function, class or module by name and version, and the user's own by content."""
    module = sys.modules.get(getattr(thing, "__module__", thing.__name__))
    package = sys.modules.get(getattr(module, "__name__", "").partition(".")[0])
    path = getattr(module, "__file__", None) or _LIBRARIES[0]
    installed = package and package.__name__ != "__main__" and path.startswith(_LIBRARIES)
    name = getattr(thing, "__qualname__", thing.__name__)
    if (installed or package is sys.modules["fairbound"]) and "<locals>" not in name:
        return [getattr(module, "__name__", ""), name, str(vars(package).get("__version__"))]
    if isinstance(thing, FunctionType):
        code = marshal.dumps(_unplaced(thing.__code__), 2)
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        # The code holds each name that it reads, also in comprehensions, after that name's length.
        names = (name for name in thing.__globals__ if not name.startswith("__"))
        read = {n: thing.__globals__[n] for n in names if marshal.dumps(n, 2)[1:] in code}
        return [code, thing.__defaults__, thing.__kwdefaults__, cells, read, vars(thing)]
    own = {k: v for k, v in vars(thing).items() if callable(v) or not k.startswith(("__", "_abc_"))}
    return [name, getattr(thing, "__bases__", ()), own]


def _unplaced(code: CodeType) -> CodeType:
    inner = tuple(_unplaced(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename="", co_firstlineno=1, co_consts=inner)
