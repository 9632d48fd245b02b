import pytest
from rest_framework.test import APIClient

PREFIX = "/api/jobqueue/"


class Client(APIClient):
    default_format = "json"

    def generic(self, method, path, *args, **kwargs):
        return super().generic(
            method, path if path.startswith(("/", "http")) else PREFIX + path, *args, **kwargs
        )

    def results(self, path):
        response = self.get(path)
        assert response.status_code == 200, response.content
        return response.json()["results"]


@pytest.fixture(autouse=True)
def _open_project(settings):
    settings.ROOT_URLCONF = "tests.api.urls"
    settings.REST_FRAMEWORK = {"DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.AllowAny"]}


@pytest.fixture
def client_of():
    def client_of(user):
        client = Client()
        client.default_format = "json"
        client.force_authenticate(user)
        return client

    return client_of


@pytest.fixture
def root(make_user):
    return make_user("root", is_superuser=True)


@pytest.fixture
def api(client_of, root):
    return client_of(root)
