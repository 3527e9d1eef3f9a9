"""SciPy's modules, imported when first used. Loading a model and scoring a dict never uses them."""

from importlib import import_module
from typing import Any


class _OnFirstUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(import_module(self._module), name)
        setattr(self, name, value)  # so that the next use costs nothing
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self._module,)


linalg: Any = _OnFirstUse("scipy.linalg")
blas: Any = _OnFirstUse("scipy.linalg.blas")
lapack: Any = _OnFirstUse("scipy.linalg.lapack")
sparse: Any = _OnFirstUse("scipy.sparse")
special: Any = _OnFirstUse("scipy.special")
