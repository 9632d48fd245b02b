from __future__ import annotations

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from django_jobqueue import enqueue_many
from django_jobqueue.admin import RecordJobsMixin

from .jobs import post_invoices
from .models import Customer, EdiLogLine, Invoice

admin.site.register(EdiLogLine, list_display=["file_name", "received_at", "problem"])


@admin.register(Invoice)
class InvoiceAdmin(RecordJobsMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["number", "customer", "amount", "due_on", "posted_on", "paid_on"]


@admin.register(Customer)
class CustomerAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["number", "name", "email", "sales"]
    actions = ["post_in_background"]

    @admin.action(description="Post their invoices in the background", permissions=["post"])
    def post_in_background(self, request: HttpRequest, customers: QuerySet[Customer]) -> None:
        entries = enqueue_many(
            post_invoices,
            (
                {"record": customer, "user": request.user, "description": f"Post invoices of {customer.name}"}
                for customer in customers
            ),
        )
        self.message_user(request, f"Postings in the job queue: {len(entries)}.")

    def has_post_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("sales.change_invoice")
