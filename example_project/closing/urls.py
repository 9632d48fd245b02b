from django.urls import path

from .views import edi_webhook

urlpatterns = [path("webhooks/edi/", edi_webhook)]
