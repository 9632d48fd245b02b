"""Where the files lie, who gets them, and what a failed run leaves."""

import re
from pathlib import Path

import pytest
from django.contrib.auth.models import AnonymousUser
from django.core.files.base import ContentFile
from django.core.files.storage import Storage, storages
from django.http import Http404

from django_jobqueue import notifications, reports
from django_jobqueue.checks import check_report_storage
from django_jobqueue.models import JobQueueNotification, JobQueueReport
from django_jobqueue.notifications import channels
from tests.reports.readers import content

TABLE = (["a"], [["ä"]])


def with_storage(settings, alias, backend="django.core.files.storage.FileSystemStorage", **options):
    settings.STORAGES = {**settings.STORAGES, alias: {"BACKEND": backend, "OPTIONS": options}}


def test_files_lie_beside_the_media_root_and_have_no_url(run_report, media):
    file = run_report(TABLE).report.file
    assert Path(file.path).parent == media.with_name("media-jobqueue") / "reports"
    assert re.fullmatch(r"reports/[0-9a-f]{48}\.csv", file.name)
    assert not media.exists()
    with pytest.raises(ValueError, match="no public URL"):
        file.url  # noqa: B018


def test_without_a_media_root_files_lie_in_the_project(run_report, settings, tmp_path):
    settings.MEDIA_ROOT, settings.BASE_DIR = "", tmp_path
    assert Path(run_report(TABLE).report.file.path).is_relative_to(tmp_path / "jobqueue-reports")


def test_the_jobqueue_storage_is_used(run_report, settings, tmp_path):
    with_storage(settings, "jobqueue", location=tmp_path / "private")
    assert Path(run_report(TABLE).report.file.path).is_relative_to(tmp_path / "private")


class Bucket(Storage):
    """Like those of django-storages, it has no paths and keeps its options as attributes."""

    def __init__(self, **options):
        vars(self).update(options, files={})

    def _save(self, name, content):
        self.files[name] = content.read()
        return name

    def _open(self, name, mode):
        return ContentFile(self.files[name])

    def exists(self, name):
        return name in self.files

    def size(self, name):
        return len(self.files[name])


def warnings():
    return [message.msg for message in check_report_storage()]


def test_a_remote_default_storage_is_used(run_report, settings):
    with_storage(settings, "default", f"{__name__}.Bucket", default_acl=None, querystring_auth=True)
    report = run_report(ContentFile(b"figures")).report
    assert storages["default"].files == {report.file.name: b"figures"}
    assert b"".join(reports.download_response(report)) == b"figures"
    assert warnings() == []


def test_a_default_storage_below_the_media_root_is_avoided_too(run_report, settings, media):
    with_storage(settings, "default", location=media / "uploads", file_permissions_mode=0o640)
    path = Path(run_report(TABLE).report.file.path)
    assert (path.parents[1], path.stat().st_mode & 0o777) == (media.with_name("media-jobqueue"), 0o640)


def test_the_check_names_a_place_that_is_not_writable(media):
    assert warnings() == []
    media.with_name("media-jobqueue").touch(0o777)
    assert "cannot be written" in warnings()[0]


@pytest.mark.parametrize(
    "public",
    [
        {"default_acl": "publicRead"},
        {"object_parameters": {"ACL": "public-read"}},
        {"querystring_auth": False},
        {"custom_domain": "cdn.example.com", "cloudfront_signer": None},
    ],
)
def test_a_storage_that_may_be_public_is_refused(run_report, settings, media, public):
    with_storage(settings, "default", f"{__name__}.Bucket", **public)
    assert "STORAGES['jobqueue']" in warnings()[0]
    assert "STORAGES['jobqueue']" in run_report(TABLE).error_message
    with_storage(settings, "jobqueue", location=media / "reports")
    assert "inside MEDIA_ROOT" in run_report(ContentFile(b"x")).error_message
    assert not media.exists()
    assert not JobQueueReport.objects.exists()


def test_only_the_owner_and_superusers_read_a_report(run_report, make_user):
    ann, root = make_user("ann"), make_user("root", is_superuser=True)
    own, systems = run_report(TABLE, user=ann).report, run_report(TABLE).report
    assert list(reports.readable_by(ann)) == [own]
    assert list(reports.readable_by(root)) == [systems, own]
    for other in (make_user("bob", "view_jobqueueentry", "view_jobqueuelogentry"), AnonymousUser()):
        assert not reports.readable_by(other)
    own.log_entry.delete()
    assert list(reports.readable_by(ann)) == [own]
    ann.is_active = False
    assert not reports.readable_by(ann)


def test_a_download_is_an_attachment_and_counts_as_read(run_report, make_user):
    ann, root = make_user("ann"), make_user("root", is_superuser=True)
    report = run_report(ContentFile(b"<script>", name="März.html"), user=ann).report
    for user in (root, ann):
        assert JobQueueReport.objects.get().read_at is None
        response = reports.download_response(report, user)
        assert b"".join(response) == b"<script>"
        response.file_to_stream.close()
    assert JobQueueReport.objects.get().read_at is not None
    assert response["Content-Disposition"] == "attachment; filename*=utf-8''M%C3%A4rz.html"
    assert (response["Content-Security-Policy"], response["Cache-Control"]) == (
        "sandbox",
        "private, no-store",
    )

    Path(report.file.path).unlink()
    with pytest.raises(Http404):
        reports.download_response(report)


def test_the_file_goes_with_its_row(run_report, django_capture_on_commit_callbacks):
    path = Path(run_report(TABLE).report.file.path)
    with django_capture_on_commit_callbacks(execute=True):
        JobQueueReport.objects.all().delete()
        assert path.exists()
    assert not path.exists()


def test_a_run_that_fails_after_storing_leaves_nothing(run_report, settings, tmp_path, mailoutbox):
    settings.JOBQUEUE = {"MIDDLEWARE": ["tests.support.testapp.objects.outbox.failing_afterwards"]}
    assert run_report(TABLE, email_to="finance@example.com").status == "error"
    assert not JobQueueReport.objects.exists()
    assert not JobQueueNotification.objects.filter(kind="report").exists()
    assert (list(tmp_path.rglob("*.csv")), mailoutbox) == ([], [])


def test_nothing_is_shown_or_mailed_before_the_run_has_succeeded(
    run_report, make_user, monkeypatch, mailoutbox
):
    root, seen, store = make_user("root", is_superuser=True), [], reports.produce

    def store_and_look(job, returned):
        store(job, returned)
        notifications.deliver_due()
        seen.append((reports.readable_by(root).count(), len(mailoutbox)))

    monkeypatch.setattr(reports, "produce", store_and_look)
    run_report(TABLE, email_to="finance@example.com")
    assert seen == [(0, 0)]
    assert (reports.readable_by(root).count(), len(mailoutbox)) == (1, 1)


def test_every_report_is_mailed_by_itself_to_each_address(run_report, mailoutbox):
    logs = [run_report(TABLE, email_to="a@example.com, b@example.com, A@example.com") for _ in range(12)]
    assert (
        sorted(mail.to[0].lower() for mail in mailoutbox) == ["a@example.com"] * 12 + ["b@example.com"] * 12
    )
    assert mailoutbox[-1].subject == "Report: Customer list"
    assert mailoutbox[-1].attachments[0][:2] == (logs[-1].report.file_name, content(logs[-1]))


def test_a_report_too_large_to_mail_is_announced(run_report, mailoutbox, monkeypatch):
    monkeypatch.setattr(channels, "LARGEST_ATTACHMENT", 3)
    run_report(TABLE, email_to="a@example.com")
    (mail,) = mailoutbox
    assert not mail.attachments
    assert "too large" in mail.body
