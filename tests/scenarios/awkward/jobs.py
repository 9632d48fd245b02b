from django_jobqueue import codeunit
from tests.scenarios.awkward.models import Person


@codeunit("whoami")
def whoami(job):
    job.progress(1, 1)
    return [str(job.user.pk), job.scheduled_for.tzinfo is None]


@codeunit("hire", atomic=True)
def hire(job):
    Person.objects.create(email=f"attempt{job.attempt}@example.com")
    if job.attempt == 1:
        raise RuntimeError("Not yet.")
