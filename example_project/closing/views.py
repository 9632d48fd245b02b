from django import forms
from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from django_jobqueue.models import JobQueueEntry

from .models import EdiMessage

MessageForm = forms.modelform_factory(EdiMessage, fields=["company", "posting_date", "document", "amount"])


@csrf_exempt
@require_POST
def edi_webhook(request: HttpRequest) -> HttpResponse:
    """The EDI provider posts each supplier invoice here. Closed until EDI_WEBHOOK_TOKEN is set."""
    token = getattr(settings, "EDI_WEBHOOK_TOKEN", "")
    if not token or not constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}"):
        return HttpResponse(status=403)
    form = MessageForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    with transaction.atomic():
        form.save()
        for entry in JobQueueEntry.objects.filter(object_type="codeunit", object_id="50320"):
            entry.wake()
    return HttpResponse(status=202)
