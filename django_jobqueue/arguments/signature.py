"""Reading a function's parameters. Annotations are read at first use, when all that they name is defined."""

import inspect
import sys
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple, get_args, get_type_hints

from django.utils.translation import gettext as _

from ..job import Job
from ..registry import RegisteredObject, parameters_after_job, signature_of
from . import kinds

_EMPTY = inspect.Parameter.empty


class Argument(NamedTuple):
    name: str
    kind: kinds.Kind
    default: Any

    @property
    def is_required(self) -> bool:
        return self.default is _EMPTY


class Arguments(NamedTuple):
    by_name: dict[str, Argument]
    #: Parameters that cannot be stored, with their annotation or the error from reading it.
    others: list[tuple[inspect.Parameter, Any]]


_NONE = Arguments({}, [])


def arguments_of(obj: RegisteredObject) -> Arguments:
    return _read(obj) if obj.signature else _NONE


@cache
def _read(obj: RegisteredObject) -> Arguments:
    found = Arguments({}, [])
    for parameter in parameters_after_job(obj.signature):
        annotation = _annotation(obj.function, parameter)
        try:
            kind = kinds.of(annotation)
        except RecursionError:  # a type that contains itself
            kind = None
        if kind is None:
            found.others.append((parameter, annotation))
            continue
        if parameter.default is None:
            kind = kinds.Nullable(kinds.without_none(kind))
        found.by_name[parameter.name] = Argument(parameter.name, kind, parameter.default)
    return found


def _annotation(function: Any, parameter: inspect.Parameter) -> Any:
    """One at a time: the job's own, or the return type's, may be imported only for type checkers."""
    if parameter.annotation is _EMPTY:
        return _EMPTY
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        return get_type_hints(holder, _namespace(function), {})["it"]
    except Exception as error:
        return error


def _namespace(function: Callable[..., Any]) -> dict[str, Any]:
    if isinstance(function, partial):
        return _namespace(function.func)
    own = getattr(function, "__globals__", None) or getattr(
        sys.modules.get(function.__module__), "__dict__", {}
    )
    # `functools.wraps` copies annotations, which then name things of the inner function's module.
    return {**own, **getattr(inspect.unwrap(function), "__globals__", {})}


def why_not_an_argument(parameter: inspect.Parameter, annotation: Any) -> str:
    values = {"name": parameter.name, "type": inspect.formatannotation(annotation), "error": annotation}
    if annotation is _EMPTY:
        return _("The parameter “%(name)s” has no annotation.") % values
    if isinstance(annotation, Exception):
        return _("The annotation of the parameter “%(name)s” cannot be read: %(error)s.") % values
    return _("The parameter “%(name)s” has the type %(type)s, which cannot be stored.") % values


def problems(obj: RegisteredObject) -> list[str]:
    """Why no entry can call the function."""
    return [why_not_an_argument(*other) for other in arguments_of(obj).others if other[0].default is _EMPTY]


def first_parameter_if_not_job(obj: RegisteredObject) -> inspect.Parameter | None:
    signature = obj.function and signature_of(obj.function)
    first = next(iter(signature.parameters.values()), None) if signature else None
    if first is None or first.kind is first.VAR_POSITIONAL:
        return None
    annotation = _annotation(obj.function, first)
    if isinstance(annotation, Exception):
        return None if "Job" in str(first.annotation) else first
    return None if _allows_job(annotation) else first


def _allows_job(annotation: Any) -> bool:
    if annotation in (_EMPTY, Any, object) or Job in get_args(annotation):
        return True
    is_protocol = getattr(annotation, "_is_protocol", False)
    return is_protocol or (isinstance(annotation, type) and issubclass(annotation, Job))
