"""django-storages signs Azure URLs only with `expiration_secs`. Unsigned ones need a public container."""

import pytest

from django_jobqueue.checks import check_report_storage


@pytest.mark.parametrize(("expiration_secs", "ids"), [(None, ["django_jobqueue.W020"]), (600, [])])
def test_only_a_container_with_signed_urls_passes(settings, expiration_secs, ids):
    options = {"azure_container": "media", "expiration_secs": expiration_secs}
    settings.STORAGES = {"default": {"BACKEND": "tests.reports.test_inbox.Bucket", "OPTIONS": options}}
    assert [message.id for message in check_report_storage()] == ids
