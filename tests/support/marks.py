import pytest

#: For a costly test whose subject is not SQL, a lock or a transaction. CI runs the suite on SQLite with the
#: oldest Django and on PostgreSQL with the newest, so a third run would show nothing new.
once_per_django = pytest.mark.only_on("sqlite", "postgresql")
