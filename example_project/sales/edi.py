"""Invoices arrive from the web shop as JSON files: number, customer (its number), amount and due_on."""

import json
from pathlib import Path

from django import forms
from django.db import transaction

from .models import Customer, EdiLogLine, Invoice


class Document(forms.ModelForm):  # type: ignore[type-arg]
    customer = forms.ModelChoiceField(Customer.objects.all(), to_field_name="number")

    class Meta:
        model = Invoice
        fields = ["number", "customer", "amount", "due_on"]


def receive(path: Path) -> bool:
    """Says whether the file became an invoice. One that did not is set aside, with a reason in the log."""
    with transaction.atomic():
        problem = _store(path.read_bytes())
        EdiLogLine.objects.create(file_name=path.name, problem=problem)
    # After a crash just here the file is read again, and rejected for its invoice number.
    path.rename(path.with_suffix(".rejected" if problem else ".imported"))
    return not problem


def _store(content: bytes) -> str:
    try:
        values = json.loads(content)
    except ValueError as error:
        return f"Not JSON: {error}"
    if not isinstance(values, dict):
        return "Not a JSON object."
    document = Document({name: str(value) for name, value in values.items()})
    if not document.is_valid():
        return document.errors.as_text()
    document.save()
    return ""
