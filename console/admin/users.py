"""Users, each with one role. Groups are the roles themselves, so they have no page."""

from typing import Any

from axes.models import AccessAttempt
from axes.utils import reset
from django import forms
from django.conf import settings
from django.contrib import admin
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group, User
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from unfold.decorators import action, display
from unfold.forms import AdminPasswordChangeForm, UserCreationForm
from unfold.widgets import UnfoldAdminRadioSelectWidget

from console.accounts import administrators, assign_role, end_sessions
from console.roles import Role, role_of
from core import audit
from core.admin import ConsoleAdmin, operation
from core.configuration.forms import ChangeForm, reason_field

admin.site.unregister([Group, User])


def _role_field() -> forms.ChoiceField:
    return forms.ChoiceField(choices=Role.choices, initial=Role.VIEWER, widget=UnfoldAdminRadioSelectWidget)


class NewUserForm(UserCreationForm):
    role = _role_field()
    change_reason = reason_field()
    usable_password = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["password1"].required = self.fields["password2"].required = True


class PasswordForm(AdminPasswordChangeForm):
    change_reason = reason_field()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields.pop("usable_password", None)  # Switching "Active" off says the same more plainly.


class UserForm(ChangeForm):
    role = _role_field()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["role"] = role_of(self.instance)
        self.fields["is_active"].help_text = "Switch off when someone leaves. The audit log keeps their name."

    def clean(self) -> dict[str, Any]:
        super().clean()
        stays = self.cleaned_data.get("is_active") and self.cleaned_data.get("role") == Role.ADMINISTRATOR
        if not stays and not administrators().exclude(pk=self.instance.pk).exists():
            raise forms.ValidationError("This is the only administrator. Give someone else that role first.")
        return self.cleaned_data


@admin.register(User)
class UserAdmin(ConsoleAdmin, DjangoUserAdmin):  # type: ignore[misc]
    form = UserForm
    add_form = NewUserForm
    add_form_template = None
    change_user_password_template = "console/set_password.html"
    change_password_form = PasswordForm
    list_display = ["username", "name", "role", "state", "last_login"]
    list_filter = ["is_active"]
    search_help_text = "Search by name or username."
    add_fieldsets = [(None, {"fields": ["username", "role", "password1", "password2"]})]
    fieldsets = [(None, {"fields": ["username", "first_name", "last_name", "role", "is_active"]})]
    actions_detail = ["set_password", "unlock"]
    when_empty = "Add the colleagues who should log in."

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        lockouts = AccessAttempt.objects.filter(
            username=OuterRef("username"),
            failures_since_start__gte=settings.AXES_FAILURE_LIMIT,
            attempt_time__gt=timezone.now() - settings.AXES_COOLOFF_TIME,
        )
        return super().get_queryset(request).prefetch_related("groups").annotate(is_locked=Exists(lockouts))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # Their entries in the audit log would look automatic.

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        assign_role(user=form.instance, role=Role(form.cleaned_data["role"]))
        if change and "is_active" in form.changed_data:
            end_sessions(user=form.instance)

    def user_change_password(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        with audit.because(request.POST.get("change_reason", "")):
            return super().user_change_password(request, *args, **kwargs)

    def name(self, user: User) -> str:
        return user.get_full_name()

    def role(self, user: User) -> str | None:
        return role_of(user)

    @display(label={"Active": "success", "Locked out": "danger"})
    def state(self, user: Any) -> str:
        return "Switched off" if not user.is_active else "Locked out" if user.is_locked else "Active"

    @action(description="Set a new password", permissions=["change"])
    def set_password(self, request: HttpRequest, object_id: str) -> HttpResponse:
        return redirect("admin:auth_user_password_change", object_id)

    @operation(
        "Unlock",
        explain="Forgets the failed logins, so that this person can try again at once.",
        when=lambda user: user.is_locked,
        permission="change",
    )
    def unlock(self, request: HttpRequest, user: User, data: dict[str, Any]) -> str:
        reset(username=user.username)
        return f"{user} can log in again."
