"""Runs each page's Python blocks in order, in one namespace, on an empty database.

A block with `<!-- fragment -->` on the line before it is only compiled.
"""

import sys
from contextlib import ExitStack, contextmanager
from types import ModuleType
from unittest import mock

import pytest
from django.db.models import signals as model_signals
from django.dispatch import Signal

from django_jobqueue import declarations, registry, signals
from django_jobqueue.models import JobQueueEntry
from tests.project.docs.pages import PAGES, examples, name_of


@contextmanager
def receivers_restored(signal):
    before = list(signal.receivers)
    try:
        yield
    finally:
        signal.receivers = before
        signal.sender_receivers_cache.clear()


@contextmanager
def a_project_of_its_own():
    """Without the test app's objects, and leaving no object, declaration or receiver behind."""
    with ExitStack() as stack:
        own = {k: o for k, o in registry._objects.items() if o.function.__module__.startswith("django_")}
        stack.enter_context(mock.patch.dict(registry._objects, own, clear=True))
        stack.callback(declarations.declared.extend, list(declarations.declared))
        stack.callback(declarations.declared.clear)
        declarations.declared.clear()
        for signal in (*vars(model_signals).values(), *vars(signals).values()):
            if isinstance(signal, Signal):
                stack.enter_context(receivers_restored(signal))
        module = ModuleType("jobs")
        sys.modules["jobs"] = module
        stack.callback(sys.modules.pop, "jobs")
        yield vars(module)


def run_page(page):
    with a_project_of_its_own() as namespace:
        for example in examples(page.read_text()):
            code = compile(example.source, str(page), "exec")
            if not example.is_fragment:
                exec(code, namespace)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page.read_text())], ids=name_of)
def test_the_examples_run(page, transactional_db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


def test_a_false_example_fails_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nx = 1\n```\n<!-- fragment -->\n```python\nX += [1]\n```\n- item\n"
        "  ```python\n  assert x == 2\n  ```\n"
    )
    with pytest.raises(AssertionError) as failure:
        run_page(page)
    assert failure.traceback[-1].lineno + 1 == 10


def test_a_page_leaves_nothing_behind(tmp_path, db):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nfrom django.db.models.signals import post_save\n"
        "from django_jobqueue import codeunit, schedule\n"
        "codeunit(70101)(lambda job: None)\nschedule('mine', codeunit(99)(lambda job: None))\n"
        "post_save.connect(lambda **kwargs: 1 / 0, weak=False)\n```\n"
    )
    run_page(page)
    assert registry.find("codeunit", 99) is None
    assert "mine" not in [declaration.key for declaration in declarations.declared]
    assert JobQueueEntry.objects.create(object_id=70101).object_caption == "Always fails"
