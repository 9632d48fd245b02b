import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import cached_property
from hashlib import sha256
from typing import Any

from django import forms
from django.conf import settings
from django.core import signing
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...lifecycle import permissions
from ...models import JobQueueCategory
from ...scheduling.zones import find_zone
from ...transfer.parsing.dates import zone_name
from ...transfer.rows import MAX_BYTES

_OPTIONS = ("time_zone", "date_order", "encoding", "ready", "skip_invalid")
#: What the rest of the form may take of DATA_UPLOAD_MAX_MEMORY_SIZE.
_OTHER_FIELDS = 10_000


class ImportForm(forms.Form):
    """The file travels from the preview to the import inside the page, so no server has to keep it."""

    file = forms.FileField(
        label=_("File"),
        required=False,
        allow_empty_file=True,
        help_text=_("JSON, CSV or Excel, at most 20 MB and 50,000 rows."),
    )
    time_zone = forms.CharField(
        label=_("Time Zone"),
        required=False,
        help_text=_(
            "Of the times that name none, such as Europe/Berlin. Empty means the project's time zone."
        ),
    )
    date_order = forms.ChoiceField(
        label=_("Date Order"),
        required=False,
        choices=[
            ("", _("Tell from the file")),
            ("dmy", _("Day, month, year")),
            ("mdy", _("Month, day, year")),
        ],
    )
    encoding = forms.CharField(
        label=_("Encoding"),
        required=False,
        max_length=30,
        help_text=_("Such as cp1250. Empty means that it is told from the file; the preview names it."),
    )
    ready = forms.BooleanField(
        label=_("Set to Ready the entries that were active at their source"),
        required=False,
        help_text=_("Otherwise every new entry is On Hold."),
    )
    skip_invalid = forms.BooleanField(
        label=_("Skip invalid rows"),
        required=False,
        help_text=_("Otherwise one invalid row stops the import."),
    )

    def __init__(self, *args: Any, user: Any) -> None:
        super().__init__(*args)
        self._signer = signing.Signer(salt=f"django_jobqueue.import:{user.pk}")
        self.content = b""
        self.file_name = ""
        #: The fingerprint of what the import would do.
        self.result = ""
        if not user.has_perm(permissions.OPERATE):
            self.fields["ready"].disabled = True
            self.fields["ready"].help_text = _("This needs the permission to operate entries.")

    def clean_time_zone(self) -> str:
        name = zone_name(self.cleaned_data["time_zone"])
        if name and find_zone(name) is None:
            message = gettext("“%s” is not a known time zone. Use an IANA name such as Europe/Berlin.")
            raise forms.ValidationError(message % name)
        return name

    def clean_file(self) -> None:
        if upload := self.cleaned_data["file"]:
            self.content = upload.read(MAX_BYTES + 1)
            self.file_name = upload.name
            return
        try:
            self.file_name, packed = self._signer.unsign_object(self.data.get("kept_file", ""))
        except signing.BadSignature:
            raise forms.ValidationError(gettext("Choose a file.")) from None
        self.content = zlib.decompress(urlsafe_b64decode(packed))

    @cached_property
    def kept_file(self) -> str:
        """Blank if the server would refuse a form of that size. Then the file has to be chosen again."""
        if not 0 < len(self.content) <= MAX_BYTES:
            return ""
        kept = self._signer.sign_object(
            [self.file_name, urlsafe_b64encode(zlib.compress(self.content)).decode()]
        )
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        return kept if limit is None or len(kept) + _OTHER_FIELDS <= limit else ""

    @property
    def fingerprint(self) -> str:
        """Of the preview that this page shows."""
        return f"{self._inputs}:{self.result}"

    @property
    def _inputs(self) -> str:
        return sha256(
            self.content + ascii([self.cleaned_data[name] for name in _OPTIONS]).encode()
        ).hexdigest()

    @property
    def previewed_result(self) -> str | None:
        """The fingerprint of the preview's result, if that was of this file with these options."""
        inputs, _colon, result = self.data.get("previewed", "").partition(":")
        return str(result) if inputs == self._inputs else None

    def name_of(self, option: str) -> str:
        return gettext("the field “%s”") % self.fields[option].label


class ExportForm(forms.Form):
    format = forms.ChoiceField(
        label=_("Format"), choices=[("json", "JSON"), ("csv", "CSV"), ("xlsx", _("Excel"))]
    )
    category = forms.ModelChoiceField(
        JobQueueCategory.objects.all(), label=_("Category"), required=False, empty_label=_("All entries")
    )
    skip_finished = forms.BooleanField(label=_("Leave out Finished entries"), required=False)
