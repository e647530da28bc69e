import datetime

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import core.configuration.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("throttling", "0002_hand_over_suppression"),
    ]

    # The tables exist: the migration above renamed them.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="ErasedContact",
                    fields=[
                        ("contact_id", models.TextField(primary_key=True, serialize=False)),
                    ],
                    options={
                        "default_permissions": (),
                    },
                ),
                migrations.CreateModel(
                    name="MirrorList",
                    fields=[
                        (
                            "kind",
                            models.TextField(
                                choices=[
                                    ("suppressed", "Spillway: do not mail"),
                                    ("capped", "Spillway: at the frequency cap"),
                                ],
                                primary_key=True,
                                serialize=False,
                            ),
                        ),
                        ("list_id", models.TextField(blank=True)),
                        ("synced_at", models.DateTimeField(null=True)),
                        ("unseen_changes", models.PositiveIntegerField(default=0)),
                        ("error", models.TextField(blank=True)),
                    ],
                    options={
                        "default_permissions": (),
                    },
                ),
                migrations.CreateModel(
                    name="SuppressionImport",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("name", models.TextField(verbose_name="file")),
                        ("uploaded_by", models.TextField()),
                        (
                            "uploaded_at",
                            models.DateTimeField(default=django.utils.timezone.now, verbose_name="uploaded"),
                        ),
                        (
                            "state",
                            models.TextField(
                                choices=[
                                    ("reading", "Reading the file"),
                                    ("preview", "Waiting for your go-ahead"),
                                    ("importing", "Importing"),
                                    ("done", "Imported"),
                                    ("undoing", "Undoing"),
                                    ("undone", "Undone"),
                                    ("refused", "Could not be read"),
                                    ("discarded", "Discarded"),
                                ],
                                default="reading",
                            ),
                        ),
                        ("options", models.JSONField(default=dict)),
                        ("read_attempts", models.PositiveSmallIntegerField(default=0)),
                        ("started_at", models.DateTimeField(null=True, verbose_name="imported")),
                        ("explanation", models.TextField(blank=True)),
                        ("rows", models.PositiveIntegerField(default=0)),
                        ("unflagged_rows", models.PositiveIntegerField(default=0)),
                        ("bad_rows", models.PositiveIntegerField(default=0)),
                        ("problems", models.JSONField(default=list)),
                        ("found", models.JSONField(default=dict)),
                        ("domains", models.PositiveIntegerField(default=0)),
                        ("already_suppressed", models.PositiveIntegerField(default=0)),
                        ("written", models.PositiveIntegerField(default=0)),
                    ],
                    options={
                        "verbose_name": "suppression file",
                        "default_permissions": ("view",),
                    },
                ),
                migrations.CreateModel(
                    name="SuppressionPolicy",
                    fields=[
                        (
                            "id",
                            models.PositiveSmallIntegerField(
                                default=1, editable=False, primary_key=True, serialize=False
                            ),
                        ),
                        (
                            "bounce_period",
                            core.configuration.fields.SpanField(
                                default=datetime.timedelta(days=30),
                                help_text="Counted from the bounce. A change also applies to the bounces already on the list.",
                                verbose_name="a hard bounce suppresses for",
                            ),
                        ),
                        (
                            "mirror_suppressed",
                            models.BooleanField(
                                default=False,
                                help_text="Add that list to the suppression lists of workflows that have no gate. Turned off, the list stays as it is.",
                                verbose_name="keep a HubSpot list of suppressed contacts",
                            ),
                        ),
                        (
                            "mirror_capped",
                            models.BooleanField(
                                default=False,
                                help_text="Branch on that list. As a workflow's suppression list it would unenroll them. Turned off, the list stays as it is.",
                                verbose_name="keep a HubSpot list of contacts at the frequency cap",
                            ),
                        ),
                    ],
                    options={
                        "verbose_name": "suppression rules",
                        "verbose_name_plural": "suppression rules",
                    },
                ),
                migrations.CreateModel(
                    name="UnreadMerge",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("contact_id", models.TextField()),
                    ],
                    options={
                        "default_permissions": (),
                    },
                ),
                migrations.CreateModel(
                    name="MergedAddress",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("contact_id", models.TextField()),
                        ("address", models.TextField(db_collation="C")),
                    ],
                    options={
                        "default_permissions": (),
                        "indexes": [models.Index(fields=["address"], name="merged_address")],
                        "constraints": [
                            models.UniqueConstraint(
                                fields=("contact_id", "address"), name="merged_address_once"
                            )
                        ],
                    },
                ),
                migrations.CreateModel(
                    name="MirroredAddress",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("address", models.TextField(db_collation="C")),
                        ("contact_id", models.TextField(blank=True)),
                        ("checked_at", models.DateTimeField(db_index=True)),
                    ],
                    options={
                        "default_permissions": (),
                        "indexes": [models.Index(fields=["contact_id"], name="mirrored_contact")],
                        "constraints": [
                            models.UniqueConstraint(
                                fields=("address", "contact_id"), name="mirrored_address_once"
                            )
                        ],
                    },
                ),
                migrations.CreateModel(
                    name="Resubscription",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("address", models.TextField(db_collation="C")),
                        ("subscription_id", models.TextField(blank=True)),
                        ("by_recipient", models.BooleanField()),
                        ("subscribed_at", models.DateTimeField()),
                    ],
                    options={
                        "default_permissions": (),
                        "constraints": [
                            models.UniqueConstraint(
                                fields=("address", "subscription_id", "by_recipient"),
                                name="resubscription_once",
                            )
                        ],
                    },
                ),
                migrations.CreateModel(
                    name="StagedAddresses",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "reason",
                            models.TextField(
                                choices=[
                                    ("spam_complaint", "Spam complaint"),
                                    ("unsubscribed", "Unsubscribed"),
                                    ("hard_bounce", "Hard bounce"),
                                    ("manual", "Do not mail"),
                                ]
                            ),
                        ),
                        (
                            "addresses",
                            django.contrib.postgres.fields.ArrayField(
                                base_field=models.TextField(), size=None
                            ),
                        ),
                        (
                            "list_import",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="staged",
                                to="suppression.suppressionimport",
                            ),
                        ),
                    ],
                    options={
                        "default_permissions": (),
                    },
                ),
                migrations.CreateModel(
                    name="UploadedChunk",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("content", models.BinaryField()),
                        (
                            "list_import",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="chunks",
                                to="suppression.suppressionimport",
                            ),
                        ),
                    ],
                    options={
                        "default_permissions": (),
                    },
                ),
                migrations.CreateModel(
                    name="MirrorMember",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("contact_id", models.TextField()),
                        ("confirmed_at", models.DateTimeField(null=True)),
                        (
                            "mirror",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="members",
                                to="suppression.mirrorlist",
                            ),
                        ),
                    ],
                    options={
                        "default_permissions": (),
                        "constraints": [
                            models.UniqueConstraint(
                                fields=("mirror", "contact_id"), name="mirror_member_once"
                            )
                        ],
                    },
                ),
                migrations.CreateModel(
                    name="SuppressionEntry",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("address", models.TextField(db_collation="C", verbose_name="address or domain")),
                        (
                            "reason",
                            models.TextField(
                                choices=[
                                    ("spam_complaint", "Spam complaint"),
                                    ("unsubscribed", "Unsubscribed"),
                                    ("hard_bounce", "Hard bounce"),
                                    ("manual", "Do not mail"),
                                ]
                            ),
                        ),
                        (
                            "origin",
                            models.TextField(
                                choices=[
                                    ("hubspot", "HubSpot"),
                                    ("file", "A file"),
                                    ("operator", "Added by hand"),
                                ],
                                verbose_name="source",
                            ),
                        ),
                        ("subscription_id", models.TextField(blank=True, verbose_name="subscription type")),
                        ("note", models.TextField(blank=True)),
                        ("started_at", models.DateTimeField(verbose_name="since")),
                        ("expires_at", models.DateTimeField(null=True, verbose_name="until")),
                        ("lifted_at", models.DateTimeField(null=True, verbose_name="lifted")),
                        (
                            "list_import",
                            models.ForeignKey(
                                db_constraint=False,
                                db_index=False,
                                null=True,
                                on_delete=django.db.models.deletion.DO_NOTHING,
                                related_name="entries",
                                to="suppression.suppressionimport",
                                verbose_name="file",
                            ),
                        ),
                    ],
                    options={
                        "verbose_name": "suppression",
                        "default_permissions": ("view",),
                        "indexes": [
                            models.Index(fields=["address"], name="suppression_address"),
                            models.Index(
                                models.Func(
                                    "address",
                                    models.Value("@"),
                                    2,
                                    function="split_part",
                                    output_field=models.TextField(),
                                ),
                                name="suppression_domain",
                            ),
                            models.Index(fields=["list_import", "id"], name="suppression_import"),
                            models.Index(
                                condition=models.Q(("origin", "hubspot")),
                                fields=["started_at"],
                                name="suppression_synced",
                            ),
                        ],
                        "constraints": [
                            models.UniqueConstraint(
                                condition=models.Q(("origin", "hubspot")),
                                fields=("address", "reason", "subscription_id"),
                                name="suppression_synced_once",
                            )
                        ],
                    },
                ),
            ]
        )
    ]
