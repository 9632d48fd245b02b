from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from .. import clock, db, rates
from .base import QueueModel
from .defaulted import DefaultedCharField


class JobQueueCategory(QueueModel):
    code = models.CharField(_("Code"), primary_key=True, max_length=50)
    description = models.CharField(_("Description"), max_length=250, blank=True)
    max_concurrency = models.PositiveIntegerField(
        _("Maximum Jobs at Once"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text=_("Across all machines. Empty means no limit."),
    )
    rate_limit = DefaultedCharField(
        _("Rate Limit"),
        max_length=16,
        blank=True,
        default="",
        validators=[
            RegexValidator(rates.SPELLING, _("Write it like 10/s, 100/min, 5000/h or 200/d."), "invalid")
        ],
        help_text=_("Starts across all machines, spaced evenly: 10/s, 100/min, 5000/h or 200/d."),
    )
    max_per_partition = models.PositiveIntegerField(
        _("Maximum Jobs at Once per Partition"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text=_("Entries without a partition are not counted. Empty means no limit."),
    )
    claim_ahead = models.PositiveSmallIntegerField(
        _("Jobs Claimed at a Time"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(100)],
        help_text=_(
            "Speeds up very short jobs. Empty means 1. It has no effect on an entry's last attempt, so none "
            "while Maximum No. of Attempts to Run is 1."
        ),
    )
    on_hold = models.BooleanField(_("On Hold"), default=False, help_text=_("No entry in it starts."))
    #: When its hold was last lifted. Nothing in it counts as late before then.
    released_at = models.DateTimeField(null=True, blank=True, editable=False)
    keep_days = models.PositiveSmallIntegerField(
        _("Days to Keep"), null=True, blank=True, help_text=_("Empty means the project's setting.")
    )

    class Meta:
        verbose_name = _("Job Queue Category")
        verbose_name_plural = _("Job Queue Categories")
        ordering = ["code"]
        constraints = [
            models.CheckConstraint(
                name="jobqueue_category_limit", condition=~models.Q(max_concurrency__lt=1)
            ),
            models.CheckConstraint(name="jobqueue_category_code", condition=~models.Q(code="")),
        ]

    def __str__(self) -> str:
        return self.code

    def clean(self) -> None:
        self.rate_limit = self.rate_limit or ""
        if not isinstance(self.claim_ahead, int) or self.claim_ahead < 2:
            return
        for name in ("max_concurrency", "rate_limit", "max_per_partition"):
            if getattr(self, name):
                message = _("Jobs cannot be claimed ahead in a category that has a %s.")
                caption = self._meta.get_field(name).verbose_name  # type: ignore[union-attr]
                raise ValidationError({"claim_ahead": message % caption})

    def save(self, **kwargs: Any) -> None:
        self.clean_fields()
        self.clean()
        stored = db.rows(JobQueueCategory).filter(pk=self.pk).values_list("on_hold", "released_at")
        was_on_hold, self.released_at = stored.first() or (False, None)
        if was_on_hold and not self.on_hold:
            self.released_at = clock.stored_now()
            if "on_hold" in (kwargs.get("update_fields") or ()):
                kwargs["update_fields"] = [*kwargs["update_fields"], "released_at"]
        super().save(**kwargs)
        db.wake_dispatchers()
