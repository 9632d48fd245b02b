"""Many notifications as one message: a line for each object and error, the rarest first, then the details."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from django.utils.translation import gettext as _

from .. import formatting, limits
from ..models import JobQueueNotification
from . import wording

Kind = JobQueueNotification.Kind
Rows = Sequence[JobQueueNotification]

_IN_FULL = 20
#: Characters for the list of the other entries. The groups have no limit.
_LIST_LENGTH = 100_000
_ERROR_LENGTH = 300
_GOOD_NEWS = (Kind.SUCCESS, Kind.RECOVERED)

#: A quoted text, or a word with a digit in it, such as an invoice's number.
_VALUE = re.compile(r"""('[^']*'|"[^"]*"|(?<![\w-])(?=[\w-]*?\d)[\w-]+)""")
_MOST_VALUES = 20
#: With more different values than this, and most of them unique, they name records and not causes.
_FEW_VALUES = 5


class Group(NamedTuple):
    kind: str
    object_name: str
    error: str
    rows: list[JobQueueNotification]


def grouped(rows: Rows) -> list[Group]:
    """The rarest first, and good news last."""
    alike: defaultdict[tuple[str, ...], list[tuple[JobQueueNotification, list[str]]]] = defaultdict(list)
    for row in rows:
        object_name, error = _object_and_error(row)
        # The even places of this list hold fixed text, the odd ones values.
        parts = _VALUE.split(error, _MOST_VALUES)
        alike[(row.kind, object_name, *parts[::2])].append((row, parts))
    groups: dict[tuple[str, str, str], Group] = {}
    for (kind, object_name, *_words), members in alike.items():
        _blank_out_identifiers([parts for _row, parts in members])
        for row, parts in members:
            key = (kind, object_name, "".join(parts))
            groups.setdefault(key, Group(*key, [])).rows.append(row)

    # Among groups of one size, that with an unusual object or exception is the odd one.
    per_object: Counter[str] = Counter()
    per_exception: Counter[str] = Counter()
    for group in groups.values():
        per_object[group.object_name] += len(group.rows)
        per_exception[group.error.partition(":")[0]] += len(group.rows)
    return sorted(
        groups.values(),
        key=lambda group: (
            group.kind in _GOOD_NEWS,
            len(group.rows),
            group.kind != Kind.FINAL_FAILURE,
            per_object[group.object_name],
            per_exception[group.error.partition(":")[0]],
        ),
    )


def _blank_out_identifiers(errors: list[list[str]]) -> None:
    """`Invoice 17: HTTP 503` joins the other invoices, while `Invoice 18: HTTP 401` stays apart."""
    for place in range(1, len(errors[0]), 2):
        if len({parts[place] for parts in errors}) > max(_FEW_VALUES, len(errors) / 2):
            for parts in errors:
                parts[place] = "…"


def _object_and_error(row: JobQueueNotification) -> tuple[str, str]:
    if row.object_name is not None:
        return row.object_name, row.error or ""
    # Release 1 wrote them only into the text.
    first, *lines = row.body.split("\n")
    label = _("Error: %s") % ""
    error = next((line.removeprefix(label) for line in lines if line.startswith(label)), "")
    return first.rpartition(" (")[2].removesuffix(")") if row.entry_id or error else "", error


@wording.message
def digest(rows: Rows, *, with_details: bool = True) -> Iterator[str]:
    """`rows` run from old to new."""
    by_entry = _by_entry(rows)
    if len(by_entry) == 1:
        yield _("%(subject)s (digest of %(count)d)") % {"subject": rows[-1].subject, "count": len(rows)}
    else:
        yield _("Job queue digest: %s") % _tally(rows)
    groups = grouped(rows)
    yield from map(_group_line, groups)
    yield ""
    yield _("Since %(time)s: %(tally)s") % {
        "time": formatting.zoned_timestamp(rows[0].created_at),
        "tally": _tally(rows),
    }
    yield from wording.link("jobqueuenotification_changelist")
    if with_details:
        yield from _details(groups, by_entry)


def _by_entry(rows: Rows) -> dict[object, list[JobQueueNotification]]:
    by_entry: dict[object, list[JobQueueNotification]] = {}
    for row in rows:
        by_entry.setdefault(_entry_key(row), []).append(row)
    return by_entry


def _entry_key(row: JobQueueNotification) -> object:
    return row.entry_id or row.pk


def _group_line(group: Group) -> str:
    subjects = {row.subject for row in group.rows}
    title = subjects.pop() if len(subjects) == 1 else Kind(group.kind).label
    line = f"{len(group.rows)} \N{MULTIPLICATION SIGN} {title}"
    if group.object_name:
        line += f" ({group.object_name})"
    return _with_error(line, group.error)


def _with_error(line: str, error: str) -> str:
    return f"{line}: {limits.bounded(' '.join(error.split()), _ERROR_LENGTH)}" if error else line


def _details(groups: list[Group], by_entry: dict[object, list[JobQueueNotification]]) -> Iterator[str]:
    """Each entry's latest message. Of many entries only one per group is given in full."""
    group_of = {row.pk: group for group in groups for row in group.rows}
    in_order = dict.fromkeys(_entry_key(row) for group in groups for row in group.rows)
    if len(in_order) <= _IN_FULL:
        in_full = in_order
    else:
        in_full = dict.fromkeys(_entry_key(group.rows[-1]) for group in groups[:_IN_FULL])
    for key in in_full:
        yield from _history(by_entry[key])

    others = [by_entry[key][-1] for key in in_order if key not in in_full]
    if others:
        yield ""
    room = _LIST_LENGTH
    for listed, row in enumerate(others):
        error = _object_and_error(row)[1]
        line = _with_error(row.subject, "" if error == group_of[row.pk].error else error)
        if (room := room - len(line)) < 0:
            yield _("%d more") % (len(others) - listed)
            return
        yield line


def _history(rows: Rows) -> Iterator[str]:
    yield from ("", rows[-1].subject, rows[-1].body)
    if len(rows) > 1:
        yield _("Before that: %s") % _tally(rows[:-1])
    failures = [row for row in rows if row.kind == Kind.FINAL_FAILURE]
    if failures and failures[-1] is not rows[-1]:
        yield from ("", _("The last failure:"), failures[-1].body)


def _tally(rows: Rows) -> str:
    return ", ".join(f"{Kind(kind).label} ({count})" for kind, count in Counter(r.kind for r in rows).items())


def halves(rows: Rows) -> list[Rows]:
    """Two parts of a digest. Like errors stay together, and so do an entry's rows while there are others."""
    place = {row.pk: number for number, group in enumerate(grouped(rows)) for row in group.rows}
    entries = sorted(_by_entry(rows).values(), key=lambda own: place[own[0].pk])
    pieces = [list(chain(*alike)) for _place, alike in groupby(entries, lambda own: place[own[0].pk])]
    if len(pieces) == 1:
        pieces = entries if len(entries) > 1 else [[row] for row in rows]
    middle = len(pieces) // 2
    return [list(chain(*half)) for half in (pieces[:middle], pieces[middle:])]
