"""Stand-ins for the classes that stored pickles name and that are no longer there."""

import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def provide(stand_in: type, names: Iterable[str]) -> None:
    """Let `pickle` find `stand_in` under each dotted name, even if the module is gone too."""
    for name in names:
        module_name, _, class_name = name.rpartition(".")
        if module_name not in sys.modules and find_spec(module_name) is None:
            sys.modules[module_name] = ModuleType(module_name)
        vars(import_module(module_name)).setdefault(class_name, stand_in)
