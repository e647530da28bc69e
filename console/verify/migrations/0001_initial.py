import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

import console.verify.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="SelfTest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("token", models.TextField(default=console.verify.models.new_token, unique=True)),
                (
                    "state",
                    models.TextField(
                        choices=[("testing", "Testing"), ("cleaning", "Cleaning"), ("done", "Done")],
                        default="testing",
                    ),
                ),
                ("started_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("is_stopped", models.BooleanField(default=False)),
                ("credential", models.TextField()),
                ("notes", models.JSONField(default=dict)),
                (
                    "things",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(
                            choices=[("workflow", "Workflow"), ("list", "List"), ("contacts", "Contacts")]
                        ),
                        default=list,
                        size=None,
                    ),
                ),
                ("creating_at", models.DateTimeField(null=True)),
                ("cleaning_problem", models.TextField(blank=True)),
            ],
            options={
                "verbose_name": "test of the account",
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("state", "testing")), fields=("state",), name="one_self_test"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ReceivedCall",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step", models.TextField()),
                ("received_at", models.DateTimeField()),
                ("callback_id", models.TextField()),
                ("workflow_id", models.TextField()),
                ("has_v3_signature", models.BooleanField()),
                ("has_email", models.BooleanField()),
                (
                    "test",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="calls",
                        to="verify.selftest",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Line",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("section", models.TextField()),
                ("claim", models.TextField()),
                ("is_vital", models.BooleanField()),
                (
                    "verdict",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("contradicted", "Contradicted"),
                            ("confirmed", "Confirmed"),
                            ("not_tested", "Not tested"),
                        ],
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                ("advice", models.TextField(blank=True)),
                ("manual_url", models.TextField(blank=True)),
                ("waited", models.JSONField(default=dict)),
                ("tried_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                (
                    "test",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="lines",
                        to="verify.selftest",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("test", "key"), name="one_line_per_check")],
            },
        ),
    ]
