"""What entries may run. Only code registers an object: nothing stored is ever imported."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.forms import BaseForm
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from . import limits
from .conf import setting
from .exceptions import Retry, StopRequested

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

    from .models import JobQueueEntry

ID_LENGTH = 200

ExceptionClass: TypeAlias = type[BaseException]


class _Task(Protocol):
    """A task of `django.tasks`."""

    @property
    def module_path(self) -> str: ...


class _Decorated(Protocol):
    """A function with `@codeunit` or `@report`."""

    @property
    def __call__(self) -> Callable[..., Any]: ...

    @property
    def prepare(self) -> Callable[..., Any]: ...


ObjectReference: TypeAlias = _Decorated | tuple[str, str | int] | _Task


@dataclass(frozen=True)
class PreparedCall:
    """A call that was checked, and not stored. `enqueue(reference, **fields)` would store it."""

    reference: tuple[str, str]
    fields: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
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
    #: The function's, if it takes arguments after the job.
    signature: inspect.Signature | None = None
    #: `None` retries every exception.
    retry_on: tuple[ExceptionClass, ...] | None = None
    give_up_on: tuple[ExceptionClass, ...] = ()
    aliases: tuple[str, ...] = ()
    #: Its parameters name code, so only a superuser may type them.
    runs_any_code: bool = False

    @property
    def name(self) -> str:
        """As messages give it, such as "codeunit 70101"."""
        return f"{self.type} {self.id}"

    @property
    def has_request_page(self) -> bool:
        return self.form is not None or self.signature is not None

    @property
    def ids(self) -> tuple[str, ...]:
        """All under which its entries may be stored."""
        return (self.id, *self.aliases)

    def gives_up_on(self, error: BaseException) -> bool:
        if isinstance(error, Retry | StopRequested):
            return False
        is_retried = self.retry_on is None or isinstance(error, self.retry_on)
        return isinstance(error, self.give_up_on) or not is_retried


#: By type and ID, and again by type and each alias.
_objects: dict[tuple[str, str], RegisteredObject] = {}


def normal_id(object_id: str | int) -> str:
    """70101, "70101" and "070101" are the same object."""
    text = str(object_id).strip()
    return (text.lstrip("0") or "0") if text.isascii() and text.isdigit() else text


def object_name(entry: JobQueueEntry) -> str:
    """Like `RegisteredObject.name`, also for an object that no code registers."""
    return f"{entry.object_type} {entry.object_id}"


def dotted_name(function: Any) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__qualname__)}"


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    """The outermost callable's: a decorator may supply some of the inner function's parameters itself."""
    if type(function) is not function.__class__:  # a proxy, as wrapt makes, shows only the inner one
        return None
    if inspect.isfunction(function) and "__signature__" in vars(function):
        bare = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        for name in ("__defaults__", "__kwdefaults__", "__annotations__"):
            setattr(bare, name, getattr(function, name))
        function = bare
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # An annotation may name something that is defined later, or only for type checkers.
        options["annotation_format"] = Format.FORWARDREF
    try:
        return inspect.signature(function, follow_wrapped=False, **options)
    except (TypeError, ValueError):  # some built-ins have none
        return None


def parameters_after_job(signature: inspect.Signature | None) -> list[inspect.Parameter]:
    """Without `*args` and `**kwargs`."""
    after = list(signature.parameters.values())[1:] if signature else []
    return [each for each in after if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def register(obj: RegisteredObject) -> None:
    name = obj.name
    for object_id in obj.ids:
        _check_id(obj, object_id)
    if obj.form is not None and not (isinstance(obj.form, type) and issubclass(obj.form, BaseForm)):
        raise ImproperlyConfigured(f"The form of the {name} must be a Django form class.")
    if not isinstance(obj.defaults, Mapping) or {"object_type", "object_id"} & obj.defaults.keys():
        raise ImproperlyConfigured(f"The defaults of the {name} must be a dict of its entries' other fields.")
    if wrong := [needed for needed in obj.permissions if "." not in str(needed)]:
        raise ImproperlyConfigured(f"The {name} needs {wrong[0]!r}; write it as 'app_label.codename'.")
    if obj.atomic and inspect.iscoroutinefunction(obj.function):
        raise ImproperlyConfigured(f"The {name} is async, and atomic=True needs a sync function.")
    for object_id in obj.ids:
        _objects[obj.type, object_id] = obj


def _check_id(obj: RegisteredObject, object_id: str) -> None:
    name = f"{obj.type} {object_id}"
    if not 0 < len(object_id) <= ID_LENGTH:
        raise ImproperlyConfigured(f"The ID of {name!r} must have 1 to {ID_LENGTH} characters.")
    if not limits.is_storable(object_id):
        raise ImproperlyConfigured(f"The ID of {name!r} holds a character that cannot be stored.")
    if (other := _objects.get((obj.type, object_id))) and (
        other.function is not obj.function or other.id != obj.id
    ):
        raise ImproperlyConfigured(
            f"The {name} is registered twice: "
            f"by {dotted_name(other.function)} and by {dotted_name(obj.function)}."
        )


def find(object_type: str, object_id: str | int) -> RegisteredObject | None:
    object_id = normal_id(object_id)
    if object_type != "command":
        return _objects.get((object_type, object_id))
    if object_id in setting("COMMANDS"):
        return RegisteredObject(type="command", id=object_id, caption=caption_from(object_id))
    return None


def all_objects() -> list[RegisteredObject]:
    commands = (find("command", name) for name in setting("COMMANDS"))
    return [*dict.fromkeys(_objects.values()), *filter(None, commands)]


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


def caption_from(name: str) -> str:
    return str(capfirst(name.rpartition(".")[2].replace("_", " ").strip()))
