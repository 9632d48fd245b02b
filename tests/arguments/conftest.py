import pytest

from django_jobqueue import registry
from tests.support.testapp.models import Note


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_objects", dict(registry._objects))


@pytest.fixture
def note(db):
    return Note.objects.create(text="first")


@pytest.fixture
def other(db):
    return Note.objects.create(text="second")
