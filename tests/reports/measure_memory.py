"""The job process's peak memory for 500,000 rows, on Linux. It takes minutes, so it runs only when named."""

import pytest

from django_jobqueue import enqueue
from tests.support import evidence
from tests.support.testapp.models import Note
from tests.support.testapp.objects import outbox

ROWS = 500_000


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("output", ["csv", "xlsx"])
@pytest.mark.parametrize("source", ["generator", "queryset"])
def test_half_a_million_rows(runner, settings, tmp_path, source, output):
    settings.MEDIA_ROOT = str(tmp_path / "media")
    if source == "queryset":
        for start in range(0, ROWS, 10_000):
            Note.objects.bulk_create(Note(text=f"{number:x<200}") for number in range(start, start + 10_000))
    report = outbox.all_notes if source == "queryset" else outbox.long_report
    entry = enqueue(report, parameters={"rows": ROWS}, report_output_type=output)
    runner("--burst", jobqueue={"MIDDLEWARE": [f"{outbox.__name__}.noting_peak_memory"]}).wait(1500)
    assert entry.last_run.result["rows"] == ROWS
    megabytes = evidence.notes("peak")[0]["kilobytes"] / 1024
    print(f"\nPeak for a {source} as {output}: {megabytes:.0f} MB")
    assert megabytes < 200
