from datetime import timedelta

import pytest
from django.utils import translation

from django_jobqueue import enqueue
from tests.admin.pages import Form, url
from tests.support.testapp.objects.basic import noop


@pytest.fixture
def german(admin_client):
    admin_client.defaults["HTTP_ACCEPT_LANGUAGE"] = "de-DE,de;q=0.9"
    # A request leaves its language active.
    with translation.override("en"):
        yield admin_client


@pytest.fixture
def entry(db):
    return enqueue(noop, recurring=True, next_run_date_formula="1D", job_timeout=timedelta(hours=25))


def test_the_card_and_the_list_are_german(german, entry):
    card = german.get(url("change", entry.pk)).text
    for words in ("Aufgabenwarteschlangenposten", "Wiederholung", "Auf „Abwarten“ setzen", "Startzeit"):
        assert words in card
    for words in ("Job Queue Entr", "Recurrence", "Set On Hold", "Starting Time"):
        assert words not in card
    listed = german.get(url("changelist")).text
    assert "Bereit" in listed
    assert "Jeden Tag" in listed


def test_the_card_takes_and_shows_a_german_date_formula(german, entry):
    form = Form(german, url("change", entry.pk))
    assert form.data["next_run_date_formula"] == "1T"
    assert not form.submit(next_run_date_formula="LM+")
    assert "Nach dem Vorzeichen fehlt ein Ausdruck." in form.errors["next_run_date_formula"][0]
    assert form.submit(next_run_date_formula="LM")
    entry.refresh_from_db()
    assert entry.next_run_date_formula == "CM"
    form = Form(german, url("change", entry.pk))
    assert form.data["next_run_date_formula"] == "LM"
    assert "Am letzten Tag im Monat" in form.response.text


def test_the_card_takes_and_shows_a_german_duration(german, entry):
    form = Form(german, url("change", entry.pk))
    assert form.data["job_timeout"] == "1 Tg. 1 Std."
    assert form.submit(job_timeout="1,5 Std. 10 Min.")
    entry.refresh_from_db()
    assert entry.job_timeout == timedelta(minutes=100)
