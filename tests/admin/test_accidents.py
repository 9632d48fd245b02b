"""Nothing is undone, repeated or widened by accident, whatever the browser does."""

import json
from datetime import time, timedelta

import pytest
from django.test import Client

from django_jobqueue import enqueue
from django_jobqueue.admin.entries import actions
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry, JobQueueState
from tests.admin.pages import EDITOR, OPERATOR, Form, said, url
from tests.support.driver import START, at, fresh
from tests.support.rows import ago, make_entry, make_run
from tests.support.testapp.models import Note
from tests.support.testapp.objects.basic import noop
from tests.support.testapp.objects.card import list_notes, tidy_notes
from tests.support.waiting import wait_for


def seen(client):
    return {"_seen": Form(client, url("changelist")).data["_seen"]}


def in_list(action, *entries, **more):
    return {"action": action, "index": 0, "_selected_action": [entry.pk for entry in entries], **more}


def answer(client, question, number=0):
    data = {}
    for name, value in question.context["sent"]:
        data.setdefault(name, []).append(value)
    data["_confirmed"] = question.context["answers"][number].value
    return client.post(question.request["PATH_INFO"], data, follow=True)


def twice_at_once(race, client, address, data):
    twin = Client()
    twin.cookies = client.cookies
    answers = race(lambda: client.post(address, data), lambda: twin.post(address, data))
    return [response.status_code for response in answers]


class TestSentTwice:
    def test_an_add_card_makes_one_entry(self, boss, race):
        data = Form(boss, url("add")).data | {"object_id": "noop"}
        assert twice_at_once(race, boss, url("add"), data) == [302, 302]
        assert "sent twice" in said(boss.post(url("add"), data, follow=True))[-1]
        assert JobQueueEntry.objects.count() == 1
        assert Form(boss, url("add")).submit(object_id="noop")
        assert JobQueueEntry.objects.count() == 2

    def test_a_category_is_added_once(self, boss, race):
        assert sorted(twice_at_once(race, boss, url("add", model="category"), {"code": "A"})) == [200, 302]

    @pytest.mark.parametrize("from_list", [False, True])
    @pytest.mark.parametrize("recurring", [False, True])
    @pytest.mark.parametrize("action", ["run_now", "restart"])
    def test_a_button_starts_one_run(self, queue, boss, action, recurring, from_list):
        entry = queue.add(recurring=recurring, minutes_between_runs=30 * recurring)
        entry.set_on_hold()
        address = url("changelist") if from_list else url("action", entry.pk, action)
        data = seen(boss) | (in_list(action, entry) if from_list else {})
        boss.post(address, data)
        assert queue.drain() == [entry]
        if recurring:
            entry.set_on_hold()
        assert boss.post(address, data).status_code == 302
        assert queue.drain() == []
        if recurring:
            boss.post(address, data | seen(boss))
            assert queue.drain() == [entry]

    def test_two_requests_at_once_count_once(self, boss, race):
        entry = enqueue(noop)
        assert twice_at_once(race, boss, url("action", entry.pk, "run_now"), seen(boss)) == [302, 302]
        assert entry.events.count() == 1

    def test_run_once_leads_to_its_one_run(self, transactional_db, boss):
        entry = make_entry(status="on_hold")
        data = seen(boss)
        first = boss.post(url("action", entry.pk, "run_once"), data)
        wait_for(lambda: not entry.is_running, 120)
        assert boss.post(url("action", entry.pk, "run_once"), data).url == first.url
        assert entry.log_entries.count() == 1

    @pytest.mark.parametrize("typed", ["2027-01-04T08:00", ""])
    def test_an_earliest_start_is_set_once(self, queue, boss, typed):
        entry = queue.add(recurring=True, minutes_between_runs=30)
        queue.run()
        form = Form(boss, url("change", entry.pk))
        for runs in ([entry], []):
            queue.wait(seconds=1)
            assert form.submit(earliest_start=typed)
            assert queue.drain() == runs


class TestQuestions:
    @pytest.mark.parametrize("action", ["run_now", "set_status_to_ready", "run_once"])
    def test_a_finished_one_off_is_not_repeated_unasked(self, boss, action):
        entry = make_entry(status="finished")
        question = boss.post(url("action", entry.pk, action))
        assert "has already finished" in question.text
        assert (fresh(entry).status, entry.events.count()) == ("finished", 0)
        if action != "run_once":
            answer(boss, question)
            assert fresh(entry).status == "ready"

    @pytest.mark.parametrize("action", ["run_now", "set_status_to_ready"])
    @pytest.mark.parametrize(("choice", "status"), [(0, "ready"), (1, "finished")])
    def test_nor_from_the_list(self, boss, action, choice, status):
        finished, held, meanwhile = make_entry(status="finished"), make_entry(), make_entry()
        question = boss.post(url("changelist"), in_list(action, finished, held, meanwhile))
        assert "1 selected job has already finished" in question.text
        assert fresh(held).status == "on_hold"
        meanwhile.cancel()
        answer(boss, question, choice)
        assert [fresh(each).status for each in (finished, held, meanwhile)] == [status, "ready", "finished"]

    @pytest.mark.parametrize("status", ["on_hold", "error"])
    @pytest.mark.parametrize("action", ["set_status_to_ready", "restart", "run_now"])
    def test_nor_is_one_that_succeeded_by_run_once(self, boss, status, action):
        entry, other = make_entry(status=status), make_entry(status=status)
        make_run(entry, trigger="run_once")
        card = boss.get(url("change", entry.pk)).text
        assert "another start would repeat all that it did" in card
        assert "jq-natural" not in card and "It gave up" not in card
        question = boss.post(url("action", entry.pk, action))
        assert "has already succeeded" in question.text
        # With "select all", Run Now and the others take different paths.
        in_bulk = boss.post(url("changelist"), in_list(action, entry, select_across=1))
        assert "1 selected job" in in_bulk.text
        make_run(meanwhile := make_entry(status=status), trigger="run_once")
        answer(boss, in_bulk, 1)
        assert [fresh(each).status for each in (entry, other, meanwhile)] == [status, "ready", status]
        answer(boss, in_bulk)
        assert (fresh(entry).status, fresh(meanwhile).status) == ("ready", status)

    def test_a_snooze_or_a_colleagues_report_is_not_the_work_done(self, boss, make_user):
        make_run(snoozed := make_entry(), snoozed=True)
        report = make_entry("card.notes", object_type="report", user=boss.user)
        make_run(report, trigger="run_once", user=make_user("ann"))
        for entry in (snoozed, report):
            assert boss.post(url("action", entry.pk, "set_status_to_ready")).status_code == 302
            assert fresh(entry).status == "ready"

    def test_run_once_names_a_passed_expiration_and_what_must_succeed_first(self, boss):
        entry = enqueue(noop, run_after=make_entry(description="Fetch rates"))
        JobQueueEntry.objects.filter(pk=entry.pk).update(expiration=ago(days=1))
        expired, waits = boss.post(url("action", entry.pk, "run_once")).context["warnings"]
        assert expired.endswith("has passed. Run Once ignores that.")
        assert waits == "It waits for these to succeed: “Fetch rates” (On Hold). Run Once ignores that."

    def test_cancel_takes_only_what_it_asked_about(self, boss):
        first, second = make_entry(), make_entry()
        question = boss.post(url("changelist"), in_list("cancel", first, select_across=1))
        assert "Cancel 2 entries?" in question.text and not fresh(first).cancelled
        later = make_entry()
        assert said(answer(boss, question)) == ["Cancel: done for 2 entries.", "Left unchanged: 1."]
        assert [fresh(each).cancelled for each in (first, second, later)] == [True, True, False]

    def test_run_once_names_the_holds_that_it_ignores(self, boss):
        entry = enqueue(noop, category=JobQueueCategory.objects.create(code="POSTING", on_hold=True))
        JobQueueState.change(paused=True)
        assert boss.post(url("action", entry.pk, "run_once")).context["warnings"] == [
            "Its category POSTING is on hold. Run Once ignores that.",
            "The whole queue is paused. Run Once ignores that.",
        ]
        assert entry.last_run is None


class TestMessages:
    def test_ticked_entries_go_oldest_first_and_only_changes_count(self, boss, saves):
        entries = [make_entry(status="ready", created_at=ago(days=days)) for days in (2, 3, 1)]
        data = in_list("set_on_hold", *entries, make_entry(status="on_hold"))
        saves.clear()
        assert said(boss.post(url("changelist"), data, follow=True)) == [
            "Set On Hold: done for 3 entries.",
            "Left unchanged: 1.",
        ]
        assert saves == [entries[1], entries[0], entries[2]]
        again = boss.post(url("action", entries[0].pk, "set_on_hold"), follow=True)
        assert "changed nothing" in said(again)[0]

    def test_run_now_says_what_keeps_it_from_starting(self, boss):
        entry = enqueue(noop, category=JobQueueCategory.objects.create(code="POSTING", on_hold=True))
        for address, data in (
            (url("action", entry.pk, "run_now"), {}),
            (url("changelist"), in_list("run_now", entry)),
        ):
            [message] = said(boss.post(address, data, follow=True))
            assert message.startswith("Run Now: “Do nothing” cannot start yet. No dispatcher is running.")
            assert "POSTING is on hold" in message

    @pytest.mark.parametrize("action", ["restart", "wake", "set_status_to_ready"])
    def test_so_do_the_other_actions_in_bulk(self, boss, action):
        entries = [make_entry(status="on_hold_inactive", earliest_start=ago()) for _ in range(2)]
        [message] = said(boss.post(url("changelist"), in_list(action, *entries), follow=True))
        assert "cannot start yet. No dispatcher is running." in message

    def test_select_all_does_not_call_done_what_it_has_not_checked(self, boss, monkeypatch):
        monkeypatch.setattr(actions, "MOST_AT_ONCE", 1)
        data = in_list("restart", *(make_entry() for _ in range(3)), select_across=1)
        waiting, rest = said(boss.post(url("changelist"), data, follow=True))
        assert "cannot start yet" in waiting and rest == "Also Ready now, and perhaps waiting too: 2."

    def test_the_preview_follows_the_prerequisites_in_the_form(self, boss):
        first, second = make_entry(description="First"), make_entry(description="Second")
        entry = enqueue(noop, run_after=[first, second])
        data = Form(boss, url("change", entry.pk)).data
        for kept, words, starts in (([second.pk], "Once; after “Second”", False), ([], "Once", True)):
            preview = boss.post(url("preview", entry.pk), data | {"run_after": kept}).context["preview"]
            assert (preview.words, preview.starts_on_save) == (words, starts)


def test_an_editor_who_may_not_view_a_model_types_its_keys(staff):
    first, second = (Note.objects.create(text=text) for text in ("One", "Two"))
    entry = enqueue(list_notes, parameters={"notes": [first.pk]})
    eve = staff("eve", *EDITOR)
    for page in ("change", "request_page"):
        assert str(second) not in eve.get(url(page, entry.pk)).text
    assert str(second) in staff("vic", *EDITOR, "view_note").get(url("request_page", entry.pk)).text
    assert Form(eve, url("request_page", entry.pk)).submit()
    assert fresh(entry).parameters == {"notes": [first.pk]}
    for sent in (f"{first.pk}\r\n {second.pk}\r\n", [second.pk], [first.pk, second.pk]):
        typed = {"options-notes": sent, "options-first": second.pk}
        assert Form(eve, url("request_page", entry.pk)).submit(**typed)
        keys = sent if isinstance(sent, list) else [first.pk, second.pk]
        assert fresh(entry).parameters == {"notes": keys, "first": second.pk}
    assert not Form(eve, url("request_page", entry.pk)).submit(**{"options-notes": "nonsense"})


class TestDefaults:
    @pytest.fixture(autouse=True)
    def _category(self, db):
        JobQueueCategory.objects.create(code="POSTING")

    @pytest.mark.parametrize("refused", [False, True])
    @pytest.mark.parametrize(
        ("shown", "picked", "expected"),
        [
            ("console.patient", "card.post", ("POSTING", 3, False)),
            ("card.post", "console.patient", (None, 5, True)),
        ],
    )
    def test_they_are_those_of_the_object_that_is_saved(self, boss, shown, picked, expected, refused):
        form = Form(boss, f"{url('add')}?object_id={shown}")
        typed = {"object_id": picked, "rerun_delay": "7"}
        if refused:
            assert not form.submit(**typed, priority="101")
            assert form.data["max_attempts"] == str(expected[1])
            typed = {"priority": "0"}
        assert form.submit(**typed)
        columns = ("category", "max_attempts", "notify_on_success", "rerun_delay")
        assert JobQueueEntry.objects.values_list(*columns).get() == (*expected, 7)


@pytest.mark.parametrize(
    "typed", [{"minutes_between_runs": "30"}, {"next_run_date_formula": "CM"}, {"cron": "0 3 * * *"}]
)
def test_a_rule_needs_the_recurring_tick(boss, typed):
    form = Form(boss, url("add"))
    assert not form.submit(object_id="noop", **typed)
    assert "unless Recurring Job is ticked" in form.errors[next(iter(typed))][0]
    assert form.submit(recurring="on")
    assert Form(boss, url("change", JobQueueEntry.objects.get().pk)).submit(recurring=None)


class TestPreview:
    def preview(self, client, entry, **typed):
        data = Form(client, url("change", entry.pk)).data | typed
        return client.post(url("preview", entry.pk), data).context["preview"]

    @pytest.mark.parametrize(
        ("rule", "typed", "start"),
        [
            ({"minutes_between_runs": 30}, {"ending_time": "17:00"}, "01-04 09:30"),
            ({"minutes_between_runs": 30}, {"minutes_between_runs": "20"}, "01-04 09:10"),
            ({"minutes_between_runs": 30}, {"recurring": ""}, "01-04 09:10"),
            ({"minutes_between_runs": 14400}, {"starting_time": "08:00"}, "01-14 08:00"),
        ],
    )
    def test_it_is_what_save_plans_and_says_if_that_is_now(self, queue, boss, rule, typed, start):
        entry = queue.add(recurring=True, **rule)
        queue.run()
        queue.wait(minutes=10)
        preview = self.preview(boss, entry, **typed)
        assert (preview.runs[0], preview.starts_on_save) == (at(start), start == "01-04 09:10")
        assert Form(boss, url("change", entry.pk)).submit(**typed)
        assert fresh(entry).earliest_start == at(start)

    @pytest.mark.parametrize(("day", "is_marked"), [("01-15", True), ("01-31", False)])
    def test_it_marks_a_first_run_that_the_formula_does_not_give(self, queue, boss, day, is_marked):
        rule = {"next_run_date_formula": "CM", "starting_time": time(20)}
        entry = queue.add(recurring=True, earliest_start=at(f"{day} 00:00"), **rule)
        assert self.preview(boss, entry).from_earliest_start is is_marked
        queue.go_to(f"{day} 20:00")
        queue.run()
        boss.force_login(boss.user)  # the session has expired
        assert not self.preview(boss, entry).from_earliest_start

    def test_it_records_nothing(self, queue, boss):
        JobQueueCalendar.objects.create(code="C", closed_days=["2027-01-04", "2027-01-05"])
        entry = queue.add(recurring=True, starting_time=time(8), earliest_start=START + timedelta(hours=1))
        typed = {"calendar": "C", "on_closed_day": "previous"}
        self.preview(boss, entry, **typed)
        assert not entry.events.exists()
        assert Form(boss, url("change", entry.pk)).submit(**typed)
        assert entry.events.filter(action="skip").exists()


@pytest.mark.parametrize("page", ["change", "request_page"])
class TestChosenRecords:
    @pytest.mark.parametrize("name", ["notes", "first"])
    def test_one_that_is_deleted_stays_chosen_until_someone_takes_it_out(self, boss, page, name):
        gone, other = Note.objects.create(text="Gone"), Note.objects.create(text="Other")
        chosen = {name: [gone.pk] if name == "notes" else gone.pk}
        entry = enqueue(list_notes, parameters=chosen)
        gone.delete()
        form = Form(boss, url(page, entry.pk))
        assert "(no longer exists)" in form.response.text
        assert form.submit(description="Renamed") is (page == "change")
        for _ in range(2):
            assert not form.submit(**{"options-title": "New"})
            assert "no longer exists. Take it out" in form.response.text
        assert fresh(entry).parameters == chosen
        assert form.submit(**{f"options-{name}": other.pk})
        assert fresh(entry).parameters == {"title": "New", name: [other.pk] if name == "notes" else other.pk}

    def test_a_viewer_sees_no_others_and_names_only_with_the_permission(self, staff, page):
        chosen = Note.objects.create(text="Chosen one")
        Note.objects.create(text="Another one")
        address = url(page, enqueue(list_notes, parameters={"notes": [chosen.pk]}).pk)
        blind, seeing = (
            staff("vera", *OPERATOR).get(address),
            staff("nora", *OPERATOR, "view_note").get(address),
        )
        assert "Another one" not in blind.text + seeing.text
        assert "Chosen one" in seeing.text and "Chosen one" not in blind.text

    def test_who_may_not_run_the_object_is_not_offered_its_options(self, staff, page):
        entry = enqueue(tidy_notes)
        offered = 'aria-labelledby="jq-options-heading">'
        assert offered not in staff("ann", *EDITOR).get(url(page, entry.pk)).text
        assert offered in staff("bob", *EDITOR, "change_note").get(url(page, entry.pk)).text


def test_a_long_selection_arrives_packed(boss):
    entry, needed = enqueue(noop), enqueue(noop)
    form = Form(boss, url("change", entry.pk))
    assert form.submit(_packed=json.dumps({"run_after": [str(needed.pk)]}))
    assert list(entry.run_after.all()) == [needed]
    for wrong in ("{", "[]", '{"run_after": 1}'):
        assert boss.post(form.address, {"_packed": wrong}).status_code == 400


def test_a_viewers_card_links_to_no_page_that_is_closed_to_them(staff):
    entry = enqueue(noop, category=JobQueueCategory.objects.create(code="A&B"))
    closed = staff("vera", *OPERATOR).get(url("change", entry.pk)).text
    assert ">A&amp;B<" in closed and "jobqueuecategory/" not in closed


def test_letter_case_of_zones_regions_and_codes(boss):
    assert Form(boss, url("add")).submit(object_id="noop", time_zone="europe/BERLIN")
    assert JobQueueEntry.objects.get().time_zone == "Europe/Berlin"
    for typed, stored in (("by", "BY"), ("AUGSBURG", "Augsburg")):
        assert JobQueueCalendar.objects.create(code=typed, country="de", region=typed).region == stored
    for model in ("category", "calendar"):
        assert Form(boss, url("add", model=model)).submit(code="SERIÄL")
        form = Form(boss, url("add", model=model))
        assert not form.submit(code="seriäl")
        assert "“SERIÄL” exists already" in form.errors["code"][0]
