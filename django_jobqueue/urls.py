"""The REST API: `path("api/jobqueue/", include("django_jobqueue.urls"))`."""

from rest_framework.routers import SimpleRouter

app_name = "django_jobqueue"

urlpatterns = SimpleRouter().urls
