"""The REST API: `path("api/jobqueue/", include("django_jobqueue.urls"))`."""

from .api.routes import urlpatterns

app_name = "django_jobqueue"

__all__ = ["app_name", "urlpatterns"]
