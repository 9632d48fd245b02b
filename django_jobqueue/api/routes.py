from django.urls import path
from rest_framework.routers import SimpleRouter

from .views import about, entries, inbox, logs, monitoring, objects, set_up

_router = SimpleRouter(use_regex_path=False)
_router.register("entries", entries.EntryViewSet, "entry")
_router.register("categories", set_up.CategoryViewSet, "category")
_router.register("calendars", set_up.CalendarViewSet, "calendar")
_router.register("logs", logs.LogViewSet, "log")
_router.register("notifications", inbox.NotificationViewSet, "notification")
_router.register("reports", inbox.ReportViewSet, "report")

urlpatterns = [
    *_router.urls,
    path("objects/", objects.ObjectViewSet.as_view({"get": "list"}), name="object-list"),
    path(
        "objects/<object_type>/<path:object_id>/",
        objects.ObjectViewSet.as_view({"get": "retrieve"}),
        name="object-detail",
    ),
    path("health/", monitoring.HealthView.as_view({"get": "retrieve"}), name="health"),
    path("metrics/", monitoring.MetricsView.as_view({"get": "retrieve"}), name="metrics"),
    path("schema/", about.SchemaView.as_view({"get": "retrieve"}), name="schema"),
    path("", about.RootView.as_view({"get": "retrieve"}), name="root"),
]
