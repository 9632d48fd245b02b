from django.urls import include, path

urlpatterns = [path("api/jobqueue/", include("django_jobqueue.urls"))]
