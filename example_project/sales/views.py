from datetime import timedelta
from uuid import UUID

from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import aget_object_or_404, get_object_or_404
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from django_jobqueue import JobFailed
from django_jobqueue.models import JobQueueEntry

from .jobs import send_invoice
from .models import Invoice


@require_POST
@permission_required("sales.view_invoice", raise_exception=True)
async def send(request: HttpRequest, pk: int) -> HttpResponse:
    """The mail goes out in ten minutes, so that there is time to correct it on the entry's request page."""
    invoice = await aget_object_or_404(Invoice, pk=pk)
    later = send_invoice.using(delay=timedelta(minutes=10), user=await request.auser())
    entry = await later.aenqueue(invoice, cc=request.POST.getlist("cc"))
    return HttpResponse(status=202, headers={"Location": reverse("invoice-sent", args=[entry.pk])})


@require_GET
@permission_required("sales.view_invoice", raise_exception=True)
def sent(request: HttpRequest, entry_id: UUID) -> HttpResponse:
    """Waits up to two seconds for the mail to go out."""
    entry = get_object_or_404(JobQueueEntry, pk=entry_id, object_id="sales.send_invoice")
    try:
        return JsonResponse({"amount": entry.get_result(timeout=2)})
    except TimeoutError:
        return HttpResponse(status=202)
    except JobFailed:
        return JsonResponse({"error": "The invoice was not sent."}, status=502)
