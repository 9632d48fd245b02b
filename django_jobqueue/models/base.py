"""What all of the queue's models share: reads from the primary, and errors that any form can show."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models
from django.db.models.fields.related_descriptors import ForwardManyToOneDescriptor
from django.db.models.signals import class_prepared
from django.dispatch import receiver
from django.utils.translation import gettext as _

from .. import db

Method = TypeVar("Method", bound=Callable[..., Any])


def alters_data(method: Method) -> Method:
    """So that a template cannot call it."""
    vars(method)["alters_data"] = True
    return method


class QueueModel(models.Model):
    objects = db.QuerySet.as_manager()

    class Meta:
        abstract = True
        # For `refresh_from_db`, deferred fields and foreign keys to these models.
        base_manager_name = "objects"

    def full_clean(
        self,
        exclude: Iterable[str] | None = None,
        validate_unique: bool = True,
        validate_constraints: bool = True,
    ) -> None:
        """`clean()` may blame any field, and a `ModelForm` crashes on an error for a field that it lacks.

        So an error for an excluded field becomes an error of the whole row, which names the field.
        """
        excluded = set(exclude or ())
        try:
            super().full_clean(excluded, validate_unique, validate_constraints)
        except ValidationError as error:
            errors = error.error_dict
            for field in self._meta.fields:
                if field.name in excluded and field.name in errors:
                    messages = ValidationError(errors.pop(field.name)).messages
                    named = [ValidationError(f"{field.verbose_name}: {message}") for message in messages]
                    errors.setdefault(NON_FIELD_ERRORS, []).extend(named)
            raise ValidationError(errors) from None

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        # Django would look for related rows on a replica.
        skipped = set(exclude or ())
        errors: dict[str, Any] = {}
        for field in self._meta.concrete_fields:
            is_set = isinstance(field, models.ForeignKey) and getattr(self, field.attname) not in (None, "")
            if is_set and field.name not in skipped:
                skipped.add(field.name)
                try:
                    setattr(self, field.attname, _existing_key(field, getattr(self, field.attname)))
                except ValidationError as error:
                    errors[field.name] = error.error_list
        if self._meta.pk.name == "code" and "code" not in skipped and (twin := _other_spelling(self)):
            message = _("“%s” exists already. Codes must differ in more than letter case.")
            errors["code"] = [ValidationError(message % twin)]
        try:
            super().clean_fields(skipped)
        except ValidationError as error:
            error.update_error_dict(errors)
        if errors:
            raise ValidationError(errors)


def _other_spelling(row: QueueModel) -> str | None:
    """A stored code that differs from a new one only in letter case.

    "serial" beside "SERIAL" would look like one category, and have a limit of its own.
    """
    if not row._state.adding:
        return None
    # Compared here, since SQLite knows the cases of ASCII letters only.
    codes: list[str] = list(db.rows(type(row)).values_list("pk", flat=True))
    if row.pk in codes:
        return None
    return next((code for code in codes if code.lower() == str(row.pk).lower()), None)


def _existing_key(field: Any, value: object) -> object:
    """`ForeignKey.clean`, on the primary."""
    key = field.to_python(value)
    if not db.rows(field.related_model).filter(pk=key).exists():
        model = field.related_model._meta
        values = {"model": model.verbose_name, "pk": key, "field": model.pk.name, "value": key}
        raise ValidationError(field.error_messages["invalid"], code="invalid", params=values)
    return key


class _UserFromPrimary(ForwardManyToOneDescriptor):  # type: ignore[type-arg]
    def get_queryset(self, **hints: Any) -> models.QuerySet[Any]:
        return db.rows(self.field.related_model)


@receiver(class_prepared)
def _read_user_from_primary(sender: type[models.Model], **kwargs: object) -> None:
    """The user model's managers are the project's. A field class of our own would need a migration."""
    if issubclass(sender, QueueModel):
        for field in sender._meta.local_fields:
            if field.name == "user":
                setattr(sender, field.name, _UserFromPrimary(field))
