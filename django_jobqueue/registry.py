"""What entries may run. Only code registers an object: nothing stored is ever imported."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, overload

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.forms import BaseForm
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from . import limits
from .conf import setting

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

ID_LENGTH = 200

Function = TypeVar("Function", bound=Callable[..., Any])


class _Task(Protocol):
    """A task of `django.tasks`."""

    @property
    def module_path(self) -> str: ...


ObjectReference: TypeAlias = Callable[..., Any] | tuple[str, str | int] | _Task


@dataclass(frozen=True, kw_only=True)
class RegisteredObject:
    type: str
    id: str
    caption: StrOrPromise
    #: Called with the job. A management command has none.
    function: Callable[..., Any] | None = None
    form: type[BaseForm] | None = None  # type: ignore[valid-type]
    permissions: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    atomic: bool = False
    fresh_process: bool = False

    @property
    def has_request_page(self) -> bool:
        return self.form is not None

    @property
    def ids(self) -> tuple[str, ...]:
        """All under which its entries may be stored."""
        return (self.id,)


_objects: dict[tuple[str, str], RegisteredObject] = {}


def normal_id(object_id: str | int) -> str:
    """70101, "70101" and "070101" are the same object."""
    text = str(object_id).strip()
    return (text.lstrip("0") or "0") if text.isascii() and text.isdigit() else text


def dotted_name(function: Any) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__qualname__)}"


def register(obj: RegisteredObject) -> None:
    name = f"{obj.type} {obj.id}"
    if not 0 < len(obj.id) <= ID_LENGTH:
        raise ImproperlyConfigured(f"The ID of {name!r} must have 1 to {ID_LENGTH} characters.")
    if not limits.is_storable(obj.id):
        raise ImproperlyConfigured(f"The ID of {name!r} holds a character that cannot be stored.")
    if obj.form is not None and not (isinstance(obj.form, type) and issubclass(obj.form, BaseForm)):
        raise ImproperlyConfigured(f"The form of the {name} must be a Django form class.")
    if not isinstance(obj.defaults, Mapping) or {"object_type", "object_id"} & obj.defaults.keys():
        raise ImproperlyConfigured(f"The defaults of the {name} must be a dict of its entries' other fields.")
    if wrong := [needed for needed in obj.permissions if "." not in str(needed)]:
        raise ImproperlyConfigured(f"The {name} needs {wrong[0]!r}; write it as 'app_label.codename'.")
    if obj.atomic and inspect.iscoroutinefunction(obj.function):
        raise ImproperlyConfigured(f"The {name} is async, and atomic=True needs a sync function.")
    if (other := _objects.get((obj.type, obj.id))) and other.function is not obj.function:
        raise ImproperlyConfigured(
            f"The {name} is registered twice: "
            f"by {dotted_name(other.function)} and by {dotted_name(obj.function)}."
        )
    _objects[obj.type, obj.id] = obj


def find(object_type: str, object_id: str | int) -> RegisteredObject | None:
    object_id = normal_id(object_id)
    if object_type != "command":
        return _objects.get((object_type, object_id))
    if object_id in setting("COMMANDS"):
        return RegisteredObject(type="command", id=object_id, caption=_caption_from(object_id))
    return None


def all_objects() -> list[RegisteredObject]:
    commands = (find("command", name) for name in setting("COMMANDS"))
    return [*_objects.values(), *filter(None, commands)]


def not_registered(object_type: str, object_id: str | int) -> str:
    if object_type == "command":
        return _("The command “%s” is not listed in JOBQUEUE['COMMANDS'].") % object_id
    return _("No %(type)s “%(id)s” is registered.") % {"type": object_type, "id": object_id}


def resolve(reference: ObjectReference) -> RegisteredObject:
    if isinstance(path := getattr(reference, "module_path", None), str):
        reference = ("task", path)
    if isinstance(reference, tuple | list) and len(reference) == 2:
        if obj := find(str(reference[0]), reference[1]):
            return obj
        raise ValidationError({"object_id": not_registered(*reference)})
    for obj in _objects.values():
        if obj.function is reference:
            return obj
    message = _("%r is neither a registered function nor a (type, id) pair.") % (reference,)
    raise ValidationError({"object_id": message})


def _caption_from(name: str) -> str:
    return str(capfirst(name.rpartition(".")[2].replace("_", " ").strip()))


def _decorator(
    object_type: str, object_id: Any, caption: StrOrPromise | None, permissions: Iterable[str], **options: Any
) -> Any:
    if isinstance(permissions, str):
        raise ImproperlyConfigured(f"permissions must be a list, such as [{permissions!r}].")

    def decorate(function: Function) -> Function:
        name = dotted_name(function)
        register(
            RegisteredObject(
                type=object_type,
                id=name if object_id is None or object_id is function else normal_id(object_id),
                caption=_caption_from(name) if caption is None else caption,
                function=function,
                permissions=tuple(permissions),
                **options,
            )
        )
        return function

    return decorate(object_id) if callable(object_id) else decorate


@overload
def codeunit(id: Function, /) -> Function: ...
@overload
def codeunit(
    id: int | str | None = None,
    caption: StrOrPromise | None = None,
    *,
    form: type[BaseForm] | None = None,
    permissions: Iterable[str] = (),
    defaults: Mapping[str, Any] | None = None,
    atomic: bool = False,
    fresh_process: bool = False,
) -> Callable[[Function], Function]: ...
def codeunit(
    id: Any = None,
    caption: StrOrPromise | None = None,
    *,
    form: type[BaseForm] | None = None,
    permissions: Iterable[str] = (),
    defaults: Mapping[str, Any] | None = None,
    atomic: bool = False,
    fresh_process: bool = False,
) -> Any:
    """Register a function, sync or async, that takes the job."""
    return _decorator(
        "codeunit",
        id,
        caption,
        permissions,
        form=form,
        defaults=defaults or {},
        atomic=atomic,
        fresh_process=fresh_process,
    )


@overload
def report(id: Function, /) -> Function: ...
@overload
def report(
    id: int | str | None = None,
    caption: StrOrPromise | None = None,
    form: type[BaseForm] | None = None,
    permissions: Iterable[str] = (),
    *,
    defaults: Mapping[str, Any] | None = None,
    fresh_process: bool = False,
) -> Callable[[Function], Function]: ...
def report(
    id: Any = None,
    caption: StrOrPromise | None = None,
    form: type[BaseForm] | None = None,
    permissions: Iterable[str] = (),
    *,
    defaults: Mapping[str, Any] | None = None,
    fresh_process: bool = False,
) -> Any:
    """Register a function that takes the job and returns a table, a file or nothing."""
    return _decorator(
        "report", id, caption, permissions, form=form, defaults=defaults or {}, fresh_process=fresh_process
    )
