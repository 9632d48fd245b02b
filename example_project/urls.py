from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

urlpatterns = [
    path("", RedirectView.as_view(url="/admin/django_jobqueue/jobqueueentry/")),
    path("admin/", admin.site.urls),
    path("api/jobqueue/", include("django_jobqueue.urls")),
    path("", include("example_project.closing.urls")),
    path("", include("example_project.sales.urls")),
]
