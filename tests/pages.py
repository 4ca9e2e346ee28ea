"""A page's forms, sent as a browser without scripts would send them."""

from html.parser import HTMLParser

from consoles import PASSWORD


class _Forms(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found = []

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.found.append((given, {}))
        elif tag == "input" and (given.get("type") == "hidden" or "checked" in given):
            self.found[-1][1].setdefault(given["name"], []).append(given["value"])


class Tab:
    """A page as it was when it was opened."""

    def __init__(self, browser, answer):
        self.browser, self.answer, self.text = browser, answer, answer.text

    def send(self, action, to=None, /, **typed):
        """The first form with that action, with its hidden fields and its ticked boxes."""
        forms = _Forms()
        forms.feed(self.text)
        posted = (pair for pair in forms.found if pair[0].get("method") == "post")
        fields = next(fields for form, fields in posted if form.get("action") == action)
        answer = self.browser.post(to or action, data=fields | typed, follow_redirects=True)
        return Tab(self.browser, answer)

    def publish(self):
        """Of a preview."""
        return self.send(self.answer.url.path, force="true")

    @property
    def is_stale(self):
        return self.answer.status_code == 409 and "has changed since you looked" in self.text

    @property
    def is_repeated(self):
        return self.answer.status_code == 409 and "has been sent already" in self.text


def tabs_of(site, name="ana"):
    """Signs an admin in, and gives the function that opens a page."""
    site.components.accounts.add_user(name, "admin", PASSWORD)
    browser = site.sign_in(name)
    return lambda address: Tab(browser, browser.get(address).raise_for_status())
