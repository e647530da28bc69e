"""Model fields whose values are typed by people, in the admin or in a configuration file."""

import json
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import msgspec
from cryptography.fernet import InvalidToken
from django import forms
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from unfold.widgets import UnfoldAdminPasswordWidget, UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from core import secrets
from core.configuration.validation import as_validation_error
from core.text.rates import (
    MAX_SPAN,
    Rate,
    Rates,
    Span,
    format_span,
    parse_rate,
    parse_rates,
    parse_span,
    span_in_words,
)

MAX_DEPTH = 20


class ParsedFormField(forms.CharField):
    """A text box whose content `parse` turns into a value. Left blank, it gives `empty_value`."""

    widget = UnfoldAdminTextInputWidget
    parse: Callable[[str], Any]

    def __init__(self, *, empty_value: Any = None, **kwargs: Any) -> None:
        super().__init__(empty_value=empty_value, **kwargs)

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value)
        with as_validation_error():
            return self.parse(text) if text else self.empty_value

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, Rate | Rates):
            return value.in_words
        return span_in_words(value) if isinstance(value, timedelta) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return self.to_python(self.prepare_value(initial)) != self.to_python(data)
        except ValidationError:
            return True


class RateFormField(ParsedFormField):
    parse = staticmethod(parse_rate)


class RatesFormField(ParsedFormField):
    parse = staticmethod(parse_rates)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "empty_value": Rates()})


class SpanFormField(ParsedFormField):
    parse = staticmethod(parse_span)


class _ParsedTextField(models.Field):
    """Stored in its short written form. Give `default` as text."""

    form_class: type[ParsedFormField]

    def get_internal_type(self) -> str:
        return "TextField"

    def to_python(self, value: Any) -> Any:
        if not (isinstance(value, str) or value is None):
            return value
        with as_validation_error():
            return self.form_class.parse(value) if value else self.empty()

    def empty(self) -> Any:
        return None

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return self.to_python(value)

    def get_default(self) -> Any:
        return self.to_python(super().get_default())

    def get_prep_value(self, value: Any) -> str | None:
        value = self.to_python(value)
        return str(value) if value else None if self.null else ""

    def formfield(self, form_class: Any = None, choices_form_class: Any = None, **kwargs: Any) -> Any:
        return super().formfield(form_class=form_class or self.form_class, **kwargs)


class RateField(_ParsedTextField):
    """One `Rate`, or None when blank."""

    _pyi_private_set_type: Rate | str | None
    _pyi_private_get_type: Any
    form_class = RateFormField


class RatesField(_ParsedTextField):
    """Any number of rates, all enforced."""

    _pyi_private_set_type: Any
    _pyi_private_get_type: Rates
    form_class = RatesFormField

    def empty(self) -> Rates:
        return Rates()

    def to_python(self, value: Any) -> Rates:
        return super().to_python(", ".join(map(str, value)) if isinstance(value, list | tuple) else value)


class SpanField(models.DurationField):
    """A duration typed as "27d" or "90 minutes", between `least` and `most`."""

    def __init__(
        self, *args: Any, least: timedelta = timedelta(0), most: timedelta = MAX_SPAN, **kwargs: Any
    ) -> None:
        self.default_validators = [
            MinValueValidator(least, f"This must be at least {format_span(least)}."),
            MaxValueValidator(most, f"This must be at most {format_span(most)}."),
        ]
        super().__init__(*args, **kwargs)

    def from_db_value(self, value: timedelta | None, *_: Any) -> Span | None:
        return None if value is None else Span.of(value)

    def formfield(self, form_class: Any = None, choices_form_class: Any = None, **kwargs: Any) -> Any:
        return super().formfield(form_class=form_class or SpanFormField, **kwargs)


class StructEncoder(json.JSONEncoder):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "allow_nan": False})

    def default(self, o: Any) -> Any:
        return msgspec.to_builtins(o)


def _check_nested(node: Any, *, depth: int = 1) -> None:
    if isinstance(node, dict | list):
        if depth > MAX_DEPTH:
            raise ValidationError(f"This is nested more than {MAX_DEPTH} levels deep.")
        for child in node.values() if isinstance(node, dict) else node:
            if child is None:  # It would never be sent, and TOML could not export it.
                raise ValidationError("Leave a value out instead of writing null.")
            _check_nested(child, depth=depth + 1)


class StructFormField(forms.JSONField):
    def to_python(self, value: Any) -> Any:
        try:
            parsed = super().to_python(value)
            text = json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode()
        except (RecursionError, ValueError) as error:
            raise ValidationError(
                "This is nested too deeply, or holds a value that cannot be stored."
            ) from error
        _check_nested(parsed)
        if rb"\u0000" in text:
            raise ValidationError("This must not hold NUL characters.")
        return msgspec.json.decode(text)

    def bound_data(self, data: Any, initial: Any) -> Any:
        return initial if self.disabled or data is None else forms.fields.InvalidJSONInput(data)

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return (msgspec.to_builtins(initial) or None) != (self.to_python(data) or None)
        except ValidationError:
            return True


class StructField(models.JSONField):
    """JSON that is checked against, and read as, the msgspec type `schema`. Give `default` as plain JSON."""

    def __init__(self, *args: Any, schema: Any = Any, **kwargs: Any) -> None:
        self.schema = schema
        super().__init__(*args, **{**kwargs, "encoder": StructEncoder})

    def to_python(self, value: Any) -> Any:
        if value is None:
            return None
        with as_validation_error():
            return msgspec.convert(msgspec.to_builtins(value), self.schema)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return self.to_python(super().from_db_value(value, expression, connection))

    def get_default(self) -> Any:
        return self.to_python(super().get_default()) if self.has_default() else None

    def save_form_data(self, instance: models.Model, data: Any) -> None:
        super().save_form_data(instance, self.get_default() if data is None else self.to_python(data))

    def formfield(self, form_class: Any = None, choices_form_class: Any = None, **kwargs: Any) -> Any:
        kwargs |= {"widget": UnfoldAdminTextareaWidget(attrs={"rows": 3}), "show_hidden_initial": False}
        field = super().formfield(form_class=form_class or StructFormField, **kwargs)
        assert field is not None
        field.empty_values = [None, ""]  # An empty table or list is a value, and is checked too.
        field.validators.append(self.to_python)
        return field

    def clean(self, value: Any, model_instance: models.Model | None) -> Any:
        return self.to_python(value)


class Unreadable(str):
    """A secret stored under another SECRET_KEY. It reads as blank, and is saved back as it was."""

    ciphertext: str

    @classmethod
    def of(cls, ciphertext: str) -> "Unreadable":
        secret = cls()
        secret.ciphertext = ciphertext
        return secret


class SecretField(models.TextField):
    """Encrypted at rest and never shown again. Left blank in a form, it keeps its value."""

    def from_db_value(self, value: str | None, *_: Any) -> str:
        if not value:
            return ""
        try:
            return secrets.decrypt(value)
        except InvalidToken:
            return Unreadable.of(value)

    def get_prep_value(self, value: Any) -> str:
        if isinstance(value, Unreadable):
            return value.ciphertext
        return secrets.encrypt(value) if value else ""

    def save_form_data(self, instance: models.Model, data: str) -> None:
        if data:
            super().save_form_data(instance, data)

    def formfield(self, form_class: Any = None, choices_form_class: Any = None, **kwargs: Any) -> Any:
        widget = UnfoldAdminPasswordWidget(attrs={"autocomplete": "new-password"}, render_value=False)
        return super().formfield(**{**kwargs, "widget": widget})
