"""From a call to the entry's `parameters`, and from there to the call in the job's process."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from inspect import Signature
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from ..entry_fields import EntryFields
from ..job import Job
from ..registry import RegisteredObject, parameters_after_job, signature_of
from . import kinds, signature
from .signature import Argument, arguments_of


def by_name(obj: RegisteredObject, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """What a call passes after the job. Raises `TypeError` for a wrong call."""
    arguments = arguments_of(obj)
    name = f"The {obj.name}"
    own = _parameter_names(obj)
    for key in kwargs:
        if key not in own and key in EntryFields.__optional_keys__:
            raise TypeError(f"{name} has no argument {key!r}. Write .using({key}=...).enqueue(...).")
    if obj.signature is None:
        if args or kwargs:
            raise TypeError(f"{name} takes no arguments. {_why_none(obj, own)}")
        return {}
    try:
        bound = _without_job(obj).bind(*args, **kwargs)
    except TypeError as error:
        # Python names only the missing argument, even if it was given under a misspelt name.
        unknown = sorted(kwargs.keys() - own)
        reason = f"it has no argument {unknown[0]!r}" if unknown else error
        raise TypeError(f"{name} takes ({', '.join(arguments.by_name)}): {reason}.") from None
    for parameter, annotation in arguments.others:
        if parameter.name in bound.arguments:
            reason = signature.why_not_an_argument(parameter, annotation)
            raise TypeError(f"{name} cannot be given {parameter.name!r}. {reason}")
    return bound.arguments


@cache
def _parameter_names(obj: RegisteredObject) -> frozenset[str]:
    return frozenset(each.name for each in parameters_after_job(obj.function and signature_of(obj.function)))


@cache
def _without_job(obj: RegisteredObject) -> Signature:
    return Signature(parameters_after_job(obj.signature))


def _why_none(obj: RegisteredObject, own: frozenset[str]) -> str:
    if obj.form:
        return "It has a form: write .using(parameters={...}).enqueue()."
    if own:
        return "All its parameters have defaults, so they are arguments only with arguments=True."
    return "Its outermost function names no parameter after the job."


def stored(obj: RegisteredObject, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON of the arguments among the parameters. It makes no query."""
    return _each(obj, parameters, lambda argument, value: argument.kind.store(value))


def loaded(obj: RegisteredObject, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters, with each argument as its type or its default."""
    arguments = arguments_of(obj).by_name.values()
    problems = signature.problems(obj) or [
        argument.name + ": " + _("This argument is required.")
        for argument in arguments
        if argument.is_required and argument.name not in parameters
    ]
    if problems:
        raise ValidationError({"parameters": problems})
    values = _each(obj, stored(obj, parameters), lambda argument, value: argument.kind.load(value))
    return {**{argument.name: argument.default for argument in arguments}, **parameters, **values}


def _each(
    obj: RegisteredObject, parameters: Mapping[str, Any], convert: Callable[[Argument, Any], Any]
) -> dict[str, Any]:
    converted = {}
    problems = []
    for name, argument in arguments_of(obj).by_name.items():
        if name in parameters:
            try:
                converted[name] = convert(argument, parameters[name])
            except ValidationError as error:
                problems += [f"{name}: {message}" for message in error.messages]
    if problems:
        raise ValidationError({"parameters": problems})
    return converted


def call(obj: RegisteredObject, job: Job) -> Any:
    assert obj.function is not None
    if obj.signature is None:
        return obj.function(job)
    values = {name: job.parameters[name] for name in arguments_of(obj).by_name}
    positional = [
        values.pop(parameter.name, parameter.default)
        for parameter in parameters_after_job(obj.signature)
        if parameter.kind is parameter.POSITIONAL_ONLY
    ]
    return obj.function(job, *positional, **values)


def has_records(obj: RegisteredObject) -> bool:
    arguments = arguments_of(obj).by_name.values()
    return any(isinstance(kinds.innermost(argument.kind), kinds.Record) for argument in arguments)


def first_record(obj: RegisteredObject | None, parameters: object) -> tuple[str, str]:
    """The `record_type` and `record_id` of the first argument that is a model instance; blank if none is."""
    if obj and isinstance(parameters, dict):
        for name, argument in arguments_of(obj).by_name.items():
            kind = kinds.without_none(argument.kind)
            if isinstance(kind, kinds.Record) and parameters.get(name) is not None:
                return kind.model._meta.label_lower, str(parameters[name])
    return "", ""
