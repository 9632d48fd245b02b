from django.apps import AppConfig


class OperationsConfig(AppConfig):
    name = "example_project.operations"

    def ready(self) -> None:
        from . import alerts  # noqa: F401
