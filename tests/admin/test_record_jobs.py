from django.contrib import admin
from django.contrib.auth.models import Group

from django_jobqueue.admin import RecordJobsMixin
from tests.admin.pages import url
from tests.support.rows import make_entry


class GroupAdmin(RecordJobsMixin, admin.ModelAdmin):
    pass


def test_a_record_s_page_shows_the_jobs_that_the_viewer_may_read(make_user, rf):
    group, other = Group.objects.create(name="A"), Group.objects.create(name="B")
    ann = make_user("ann", "view_group", is_staff=True)
    viewer = make_user("viewer", "view_group", "view_jobqueueentry", is_staff=True)
    of_group = {"record_type": "auth.group", "record_id": str(group.pk)}
    own = make_entry(description="<b>Ann's", user=ann, **of_group)
    make_entry(description="The system's", **of_group).cancel()

    def page(user, record):
        request = rf.get("/")
        request.user = user
        return GroupAdmin(Group, admin.site).change_view(request, str(record.pk)).render().text

    text = page(viewer, group)
    assert "&lt;b&gt;Ann" in text and ">Cancelled</span>" in text and url("change", own.pk) in text
    text = page(ann, group)
    assert "&lt;b&gt;Ann" in text and "Cancelled" not in text and url("change", own.pk) not in text
    assert "jq-record-jobs" not in page(viewer, other)
