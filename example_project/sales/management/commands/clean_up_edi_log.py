from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand
from django.utils import timezone

from ...models import EdiLogLine


class Command(BaseCommand):
    help = "Deletes the EDI log's old lines, except those of rejected files."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--days", type=int, default=90, help="Keep this many days.")

    def handle(self, *args: Any, days: int, **options: Any) -> None:
        old = EdiLogLine.objects.filter(problem="", received_at__lt=timezone.now() - timedelta(days))
        self.stdout.write(f"Log lines deleted: {old.delete()[0]}.")
