"""`@codeunit` and `@report`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, Protocol, overload

from django.core.exceptions import ImproperlyConfigured
from django.forms import BaseForm

from . import calls, registry
from .calls import JobFunction, P, Result
from .job import Job

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

Exceptions = Iterable[type[BaseException]]


class Decorator(Protocol):
    def __call__(self, function: Callable[Concatenate[Job, P], Result], /) -> JobFunction[P, Result]: ...


@overload
def codeunit(id: Callable[Concatenate[Job, P], Result], /) -> JobFunction[P, Result]: ...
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
    arguments: bool = False,
    retry_on: Exceptions | None = None,
    give_up_on: Exceptions = (),
    aliases: Iterable[int | str] = (),
) -> Decorator: ...
def codeunit(
    id: Any = None,
    caption: StrOrPromise | None = None,
    *,
    form: type[BaseForm] | None = None,
    permissions: Iterable[str] = (),
    defaults: Mapping[str, Any] | None = None,
    atomic: bool = False,
    fresh_process: bool = False,
    arguments: bool = False,
    retry_on: Exceptions | None = None,
    give_up_on: Exceptions = (),
    aliases: Iterable[int | str] = (),
) -> Any:
    """Register a function, sync or async, that takes the job and then its arguments."""
    return _decorator(
        "codeunit",
        id,
        caption,
        form=form,
        permissions=permissions,
        defaults=defaults or {},
        atomic=atomic,
        fresh_process=fresh_process,
        arguments=arguments,
        retry_on=retry_on,
        give_up_on=give_up_on,
        aliases=aliases,
    )


@overload
def report(id: Callable[Concatenate[Job, P], Result], /) -> JobFunction[P, Result]: ...
@overload
def report(
    id: int | str | None = None,
    caption: StrOrPromise | None = None,
    form: type[BaseForm] | None = None,
    permissions: Iterable[str] = (),
    *,
    defaults: Mapping[str, Any] | None = None,
    fresh_process: bool = False,
    arguments: bool = False,
    retry_on: Exceptions | None = None,
    give_up_on: Exceptions = (),
    aliases: Iterable[int | str] = (),
) -> Decorator: ...
def report(
    id: Any = None,
    caption: StrOrPromise | None = None,
    form: type[BaseForm] | None = None,
    permissions: Iterable[str] = (),
    *,
    defaults: Mapping[str, Any] | None = None,
    fresh_process: bool = False,
    arguments: bool = False,
    retry_on: Exceptions | None = None,
    give_up_on: Exceptions = (),
    aliases: Iterable[int | str] = (),
) -> Any:
    """Register a function like a codeunit's that returns a table, a file or nothing."""
    return _decorator(
        "report",
        id,
        caption,
        form=form,
        permissions=permissions,
        defaults=defaults or {},
        fresh_process=fresh_process,
        arguments=arguments,
        retry_on=retry_on,
        give_up_on=give_up_on,
        aliases=aliases,
    )


def _decorator(
    object_type: str,
    object_id: Any,
    caption: StrOrPromise | None,
    *,
    form: type[BaseForm] | None,
    permissions: Iterable[str],
    arguments: bool,
    retry_on: Exceptions | None,
    give_up_on: Exceptions,
    aliases: Iterable[int | str],
    **options: Any,
) -> Any:
    if arguments and form is not None:
        raise ImproperlyConfigured("Give form or arguments=True, not both.")
    options |= {
        "permissions": _listed("permissions", permissions),
        "retry_on": None if retry_on is None else _exceptions("retry_on", retry_on),
        "give_up_on": _exceptions("give_up_on", give_up_on),
        "aliases": tuple(map(registry.normal_id, _listed("aliases", aliases))),
    }

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        name = registry.dotted_name(function)
        signature = registry.signature_of(function)
        needs_arguments = any(each.default is each.empty for each in registry.parameters_after_job(signature))
        obj = registry.RegisteredObject(
            type=object_type,
            id=name if object_id is None or object_id is function else registry.normal_id(object_id),
            caption=registry.caption_from(name) if caption is None else caption,
            function=function,
            form=form,
            signature=signature if form is None and (arguments or needs_arguments) else None,
            **options,
        )
        registry.register(obj)
        calls.attach(function, obj)
        return function

    return decorate(object_id) if callable(object_id) else decorate


def _listed(name: str, given: Any) -> tuple[Any, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        shown = given.__name__ if isinstance(given, type) else repr(given)
        raise ImproperlyConfigured(f"{name} must be a list, such as [{shown}].")
    return tuple(given)


def _exceptions(name: str, given: Exceptions) -> tuple[type[BaseException], ...]:
    listed = _listed(name, given)
    for each in listed:
        if not (isinstance(each, type) and issubclass(each, BaseException)):
            raise ImproperlyConfigured(f"{name} must list exception classes, and {each!r} is none.")
    return listed
