"""A form as a browser holds it: it can go stale, and posts back its hidden inputs."""

from html.parser import HTMLParser


class OpenForm(HTMLParser):
    """The last form that is posted on a page. `submit(name=value)` changes fields; False unticks a box."""

    def __init__(self, client, response):
        super().__init__()
        self.client, self.response, self.text = client, response, response.text
        self.values, self._name, self._tag = {}, None, None
        self._is_in_form = False
        self.feed(response.text)

    @classmethod
    def at(cls, client, path):
        return cls(client, client.get(path, follow=True))

    @classmethod
    def of_action(cls, client, path, action, rows=None):
        """The preview of a list's action on these rows, or on all that the list's filters match."""
        chosen = {"_selected_action": [row.pk for row in rows]} if rows else {"select_across": 1}
        posted = {"action": action, "index": 0, "_selected_action": 0} | chosen
        return cls(client, client.post(path, posted, follow=True))

    def submit(self, **changes):
        """The page that follows, with its own form."""
        values = {name: value for name, value in (self.values | changes).items() if value is not False}
        path = self.response.wsgi_request.get_full_path()
        return OpenForm(self.client, self.client.post(path, values, follow=True))

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form" and given.get("method") == "post" and "logout" not in given.get("action", ""):
            self.values, self._is_in_form = {}, True
        elif not self._is_in_form or "disabled" in given or "__prefix__" in given.get("name", ""):
            return
        elif tag == "input" and "name" in given and given.get("type") not in ("submit", "file"):
            if given.get("type") not in ("checkbox", "radio") or "checked" in given:
                default = "on" if given.get("type") == "checkbox" else ""
                self.values.setdefault(given["name"], []).append(given.get("value", default))
        elif tag in ("select", "textarea") and "name" in given:
            self._tag, self._name = tag, given["name"]
            self.values[self._name] = [""] if tag == "textarea" else []
        elif tag == "option" and self._tag and ("selected" in given or not self.values[self._name]):
            self.values[self._name] = [given.get("value", "")]

    def handle_data(self, data):
        if self._tag == "textarea":
            self.values[self._name] = [data.removeprefix("\n").replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        self._is_in_form &= tag != "form"
        if tag == self._tag:
            self._tag = None
