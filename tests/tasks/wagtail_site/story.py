"""Saves one document and deletes another, then lets a real runner do what Wagtail has enqueued."""

import subprocess
import sys

import django

django.setup()

from django.core.files.base import ContentFile  # noqa: E402
from django.core.management import call_command  # noqa: E402
from wagtail.documents.models import Document  # noqa: E402
from wagtail.models import Collection, ReferenceIndex  # noqa: E402
from wagtail.search.backends import get_search_backend  # noqa: E402

from django_jobqueue import registry  # noqa: E402
from django_jobqueue.models import JobQueueEntry  # noqa: E402


def effects():
    return {
        "is found": list(get_search_backend().search("minutes", Document)) == [kept],
        "is referenced": ReferenceIndex.get_references_to(collection).exists(),
        "file is gone": not kept.file.storage.exists(old_file),
    }


call_command("migrate", verbosity=0)
collection = Collection.get_first_root_node()
kept = Document.objects.create(title="Minutes", file=ContentFile(b"a", "a.txt"))
# In bulk, so that no task is enqueued for a row that will be gone.
(old,) = Document.objects.bulk_create([Document(title="Old", file=ContentFile(b"b", "b.txt"))])
old_file = old.file.name
old.delete()
assert not any(effects().values()), effects()
subprocess.run([sys.executable, "-m", "django", "run_jobqueue", "--burst", "--workers", "1"], check=True)
assert all(effects().values()), effects()
assert set(JobQueueEntry.objects.values_list("status", flat=True)) == {"finished"}
assert registry.find("task", "wagtail.tasks.delete_file_from_storage_task").runs_any_code
