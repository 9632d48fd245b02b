from django.urls import path

from . import views

urlpatterns = [
    path("invoices/<int:pk>/send/", views.send, name="send-invoice"),
    path("invoices/sent/<uuid:entry_id>/", views.sent, name="invoice-sent"),
]
