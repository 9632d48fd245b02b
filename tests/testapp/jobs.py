"""Loads every module of `objects/`, so that each area of the tests keeps its own jobs and receivers."""

from importlib import import_module
from pkgutil import iter_modules

from . import objects

for module in iter_modules(objects.__path__):
    import_module(f"{objects.__name__}.{module.name}")
