"""The column of an entry's context."""

from typing import Any

from django.db.models.query_utils import DeferredAttribute

from .columns import DeepJSONField


class _EmptyForNull(DeferredAttribute):
    def __get__(self, instance: Any, cls: Any = None) -> Any:
        value = super().__get__(instance, cls)
        return value if instance is None or isinstance(value, dict) else {}

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.field.attname] = value or None


class ContextField(DeepJSONField):
    """Reads as `{}` where it is NULL, as it is in most rows and in all that an older release inserts."""

    descriptor_class = _EmptyForNull

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        return super().get_db_prep_save(None if value == {} else value, connection)

    def deconstruct(self) -> Any:
        name, _path, args, kwargs = super().deconstruct()
        return name, "django_jobqueue.models.columns.DeepJSONField", args, kwargs
