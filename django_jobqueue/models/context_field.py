"""The column of an entry's context."""

from typing import Any

from django.db.models.lookups import IsNull
from django.db.models.query_utils import DeferredAttribute

from .columns import DeepJSONField, SameJSON


class _EmptyForNull(DeferredAttribute):
    def __get__(self, instance: Any, cls: Any = None) -> Any:
        value = super().__get__(instance, cls)
        return value if instance is None or isinstance(value, dict) else {}

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.field.attname] = value or None


class ContextField(DeepJSONField):
    """Reads and filters as `{}` where it is NULL: in most rows, and all that an older release inserts."""

    descriptor_class = _EmptyForNull

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        return super().get_db_prep_save(None if value == {} else value, connection)

    def deconstruct(self) -> Any:
        name, _path, args, kwargs = super().deconstruct()
        return name, "django_jobqueue.models.columns.DeepJSONField", args, kwargs


@ContextField.register_lookup
class _SameContext(SameJSON):
    def __new__(cls, lhs: Any = None, rhs: Any = None) -> Any:
        # A real `IsNull`, because `exclude()` adds "and is not NULL" to any other look-up.
        return IsNull(lhs, True) if rhs == {} else super().__new__(cls)
