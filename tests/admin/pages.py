"""Reads a page's form as a browser would send it."""

from html.parser import HTMLParser

from django.urls import reverse

EDITOR = ("view_jobqueueentry", "add_jobqueueentry", "change_jobqueueentry")
OPERATOR = ("view_jobqueueentry", "operate_jobqueueentry", "view_jobqueuelogentry")


def url(page, *args, model="entry"):
    return reverse(f"admin:django_jobqueue_jobqueue{model}_{page}", args=args)


def said(response):
    return [str(message) for message in response.context["messages"]]


class _Controls(HTMLParser):
    def __init__(self):
        super().__init__()
        self.data, self.select, self.textarea = {}, None, None

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        name = found.get("name")
        if tag == "input" and name and found.get("type") != "submit":
            if found.get("type") != "checkbox":
                self.data[name] = found.get("value", "").replace("\n", "")
            elif "checked" in found:
                self.data.setdefault(name, []).append(found.get("value", "on"))
        elif tag == "select":
            self.select = name
            self.data[name] = [] if "multiple" in found else None
        elif tag == "option" and self.select:
            if isinstance(self.data[self.select], list):
                self.data[self.select] += [found["value"]] * ("selected" in found)
            elif "selected" in found or self.data[self.select] is None:
                self.data[self.select] = found["value"]
        elif tag == "textarea":
            self.textarea, self.data[name] = name, ""

    def handle_data(self, text):
        if self.textarea:
            self.data[self.textarea] += text.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self.textarea = None
        if tag == "select":
            self.select = None


class Form:
    def __init__(self, client, address):
        self.client, self.address = client, address
        self._read(client.get(address))

    def _read(self, response):
        assert response.status_code == 200
        controls = _Controls()
        controls.feed(response.text)
        self.response, self.data = response, controls.data

    def submit(self, **typed):
        """Whether it was saved. If not, the form now holds the page that came back. `None` unticks a box."""
        data = {name: value for name, value in (self.data | typed).items() if value is not None}
        response = self.client.post(self.address, data)
        if response.status_code != 302:
            self._read(response)
        return response.status_code == 302

    @property
    def errors(self):
        return self.response.context["adminform"].form.errors
