"""The checker's rules for batches. A batch's changes and its callbacks are what triggers saw commit."""

from collections import Counter

from tests.soak.workload import CALLBACKS


class BatchRules:
    def __init__(self, evidence, notes, of_callbacks):
        """Both kinds of notes are by event: those about callbacks' entries, and all others."""
        self._evidence, self._notes, self._of_callbacks = evidence, notes, of_callbacks

    def paths(self):
        stops = Counter(note["status"] for note in self._notes["batch stopped"])
        added = {plan.name for batch in self._evidence.batches for plan in batch.added}
        return {
            "batches that succeeded": stops["succeeded"],
            "batches that failed": stops["failed"],
            "batches restarted": len(self._notes["batch reopened"]),
            "members added by a member": len(added & {note["job"] for note in self._notes["claim"]}),
        }

    def rare_paths(self):
        stops = self._notes["batch stopped"]
        return {"batches cancelled in time": sum(note["status"] == "cancelled" for note in stops)}

    def _changes(self, batch, *events):
        """Of the batch and its members, in order."""
        names = {batch.name, *(plan.name for plan in batch.plans)}
        found = (note for event in events for note in self._notes[event] if note["job"] in names)
        return sorted(found, key=lambda note: note["place"])

    def stops(self):
        for batch in self._evidence.batches:
            expected = {"failing": ["failed"], "restarted": ["failed", "succeeded"]}.get(batch.kind)
            first = self._changes(batch, "batch cancelled", "batch stopped")[:1]
            if first and first[0]["event"] == "batch cancelled":
                expected = ["cancelled"]
            found = [note["status"] for note in self._changes(batch, "batch stopped")]
            if found != (expected := expected or ["succeeded"]):
                yield f"{batch.name} stopped as {found}, not {expected}"
            is_stopped = False
            for note in self._changes(batch, "batch stopped", "batch reopened", "claim", "verdict"):
                if note["event"].startswith("batch"):
                    is_stopped = note["event"] == "batch stopped"
                elif is_stopped:
                    yield f"{note['job']} had a {note['event']} while {batch.name} was stopped"

    def callbacks(self):
        for batch in self._evidence.batches:
            stops = self._changes(batch, "batch stopped")
            for callback in CALLBACKS:
                name = batch.callback_name(callback)
                owed = [note for note in stops if callback == "on_complete" or note["status"] == "succeeded"]
                enqueued = [note for note in self._of_callbacks["callback enqueued"] if note["job"] == name]
                if [note["transaction"] for note in enqueued] != [note["transaction"] for note in owed]:
                    yield f"{name} was enqueued {len(enqueued)} times, not with each of {len(owed)} stops"
                verdicts = [note["verdict"] for note in self._of_callbacks["verdict"] if note["job"] == name]
                if verdicts.count("success") != len(enqueued):
                    yield f"{name} was enqueued {len(enqueued)} times, and got {verdicts}"

    def cancels(self):
        for batch in self._evidence.batches:
            events = [note["event"] for note in self._changes(batch, "batch cancelled", "claim")]
            if ("batch cancelled" in events) != (batch.kind == "cancelled"):
                yield f"{batch.name} is a {batch.kind} one, with {events.count('batch cancelled')} cancels"
            elif "batch cancelled" in events[:-1]:
                yield f"a member of {batch.name} was claimed after its cancel"

    def notifications(self):
        alerts = Counter(self._evidence.batch_alerts)
        for batch in self._evidence.batches:
            has_failed = any(note["verdict"] == "final failure" for note in self._changes(batch, "verdict"))
            if alerts[batch.name] != has_failed:
                yield f"{batch.name} raised {alerts[batch.name]} alerts, not {int(has_failed)}"
        if (summaries := self._evidence.batch_summaries) != (stops := len(self._notes["batch stopped"])):
            yield f"there are {summaries} summaries for {stops} stops"
