"""The pages that ask for an address and a sign-in."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.crypto import salted_hmac

from core import audit, secrets
from core.configuration.sections import ConfigurationError
from core.configuration.sign_in import AddressForm, SignInForm, sign_in_words
from core.db.locks import Lock, lock
from core.reports import Notice

KEPT_KEY = "kept_key"


def keep_key(request: HttpRequest, form: forms.BaseForm, *, bound_for: str = "") -> dict[str, str]:
    """A key is never sent back to the page, so the session keeps it until the form is done."""
    pasted = form.data.get("secret")
    if not pasted or "secret" not in form.fields or form.has_error("secret"):
        return {}
    token = uuid4().hex
    request.session[f"{KEPT_KEY}:{token}"] = [secrets.encrypt(pasted), bound_for]
    form.fields["secret"].widget.attrs["placeholder"] = "•••••••• (the one you pasted is kept)"
    return {KEPT_KEY: token}


def restore_key(request: HttpRequest, *, bound_for: str = "") -> None:
    """Put a kept key back into the request, unless it was pasted for somewhere else."""
    kept = request.session.pop(f"{KEPT_KEY}:{request.POST.get(KEPT_KEY)}", None)
    if kept and kept[1] == bound_for and not request.POST.get("secret"):
        posted = request.POST.copy()
        posted["secret"] = secrets.decrypt(kept[0])
        request.POST = posted  # type: ignore[assignment]


class _Page(ABC):
    form_class: type[SignInForm]
    title: str
    template = "core/connect.html"

    def __init__(self, admin: Any, request: HttpRequest, row: Any = None) -> None:
        self.admin, self.request, self.row = admin, request, row
        self.notices: list[Notice] = []
        self.context: dict[str, Any] = {}

    @abstractmethod
    def submit(self, form: Any) -> HttpResponse | None:
        """None shows the page again. Raises ConfigurationError."""

    def initial(self) -> dict[str, Any]:
        return {}

    def url(self, page: str, *args: Any) -> str:
        return reverse(f"admin:{self.admin.opts.app_label}_{self.admin.opts.model_name}_{page}", args=args)

    def respond(self) -> HttpResponse:
        request = self.request
        restore_key(request, bound_for=self.form_class(request.POST).destinations)
        form = self.form_class(request.POST or None, initial=self.initial())
        if form.is_valid() and request.POST.get(KEPT_KEY) and not form.cleaned_data["secret"]:
            form.add_error(
                "secret", "Paste the key again: it is kept only for the address that it was given with."
            )
        try:
            if form.is_valid() and (response := self.submit(form)):
                return response
        except ConfigurationError as error:
            for problem in error.problems:
                name, _, text = problem.partition(": ")
                name = _ASKED_AS.get(name, name)
                form.add_error(*((name, text) if name in form.fields else (None, problem)))
        if self.row and self.row.secret:
            form.fields["secret"].widget.attrs["placeholder"] = "•••••••• (leave blank to keep it)"
        more = [form[name] for name in getattr(form, "MORE", ())]
        context = {
            **self.admin.admin_site.each_context(request),
            **keep_key(request, form, bound_for=form.destinations),
            "opts": self.admin.opts,
            "original": self.row,
            "title": self.title,
            "form": form,
            "sign_in": [form[name] for name in form.SIGN_IN],
            "more": more,
            "shows_more": any(field.errors for field in more),
            "lines": self.notices,
            "back": self.url("change", self.row.pk) if self.row else self.url("add"),
        }
        return TemplateResponse(request, self.template, context | self.context)

    @contextmanager
    def changing(self, form: SignInForm) -> Iterator[None]:
        with transaction.atomic(), audit.because(form.cleaned_data["change_reason"]):
            lock(Lock.CONFIGURATION)
            yield


_ASKED_AS = {"secret_env": "secret", "base_url": "address", "request": "address", "submit": "address"}


class ConnectPage(_Page):
    """Adds a vendor or source that has no preset."""

    form_class: type[AddressForm]

    def create(self, form: AddressForm, table: dict[str, Any]) -> Any:
        with self.changing(form):
            return self.admin.section.create(table, secret=form.cleaned_data["secret"])


class SignInPage(_Page):
    form_class = SignInForm
    title = "Sign-in"

    def initial(self) -> dict[str, Any]:
        self.context["version"] = self.request.POST.get("version") or self._version()
        return SignInForm.initial_for(self.row.auth, self.row.client_id)

    def submit(self, form: SignInForm) -> HttpResponse | None:
        with self.changing(form):
            self.row = self.admin.model.objects.select_for_update(no_key=True).filter(pk=self.row.pk).first()
            if not self.row:
                raise Http404
            if self.context["version"] != self._version():
                self.context["version"] = self._version()
                theirs = f"It is “{sign_in_words(self.row.auth)}”, at {self.row.base_url}."
                detail = f"{theirs} Nothing was saved. Save again to replace that with yours."
                self.notices.append(Notice("danger", "Someone changed this while your page was open", detail))
                return None
            self.admin.section.update(self.row, form.table, secret=form.cleaned_data["secret"])
            if self.admin.section.after_save:
                # A source that has no fields yet needs a working key before any can be picked.
                with suppress(ConfigurationError):
                    self.admin.section.after_save(self.row)
        messages.success(self.request, f"Saved how Spillway signs in to {self.row}.")
        return redirect(self.url("change", self.row.pk))

    def _version(self) -> str:
        row = self.row
        return salted_hmac(
            "spillway.sign-in", repr((row.base_url, row.auth, row.client_id, row.secret))
        ).hexdigest()
