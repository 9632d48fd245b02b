"""The REST API: `path("api/jobqueue/", include("django_jobqueue.urls"))`."""

from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from .api import about, batches, entries, inbox, logs, monitoring, objects, set_up

__all__ = ["app_name", "urlpatterns"]

app_name = "django_jobqueue"

_router = SimpleRouter(use_regex_path=False)
_router.register("entries", entries.EntryViewSet, "entry")
_router.register("batches", batches.BatchViewSet, "batch")
_router.register("categories", set_up.CategoryViewSet, "category")
_router.register("calendars", set_up.CalendarViewSet, "calendar")
_router.register("logs", logs.LogViewSet, "log")
_router.register("notifications", inbox.NotificationViewSet, "notification")
_router.register("reports", inbox.ReportViewSet, "report")

_GET = {"get": "retrieve"}

urlpatterns: list[URLPattern | URLResolver] = [*_router.urls]
urlpatterns += [
    path("objects/", objects.ObjectViewSet.as_view({"get": "list"}), name="object-list"),
    path(
        "objects/<object_type>/<path:object_id>/", objects.ObjectViewSet.as_view(_GET), name="object-detail"
    ),
    path("health/", monitoring.HealthView.as_view(_GET), name="health"),
    path("metrics/", monitoring.MetricsView.as_view(_GET), name="metrics"),
    path("schema/", about.SchemaView.as_view(_GET, urlpatterns=urlpatterns), name="schema"),
    path("", about.RootView.as_view(_GET), name="root"),
]
