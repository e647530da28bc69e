import datetime

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import core.configuration.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("sentinel", "0001_initial"),
    ]

    operations = [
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
            name="FeedCursor",
            fields=[
                ("feed", models.TextField(primary_key=True, serialize=False)),
                ("synced_until", models.DateTimeField(null=True)),
                ("window_start", models.DateTimeField(null=True)),
                ("window_end", models.DateTimeField(null=True)),
                ("read_back_to", models.DateTimeField(null=True)),
                ("rests_until", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Gate",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "key",
                    models.CharField(
                        help_text="What a workflow types in the action's Gate field.",
                        max_length=100,
                        unique=True,
                    ),
                ),
                (
                    "caps",
                    core.configuration.fields.RatesField(
                        blank=True,
                        default="500/1h",
                        help_text="Rolling limits, all enforced, such as 500/hour, 5,000/day. Blank for none.",
                    ),
                ),
                (
                    "pace",
                    models.TextField(
                        choices=[
                            ("burst", "Burst: as fast as they come, up to the cap"),
                            ("even", "Even: spread over the shortest cap's window"),
                        ],
                        default="burst",
                    ),
                ),
                (
                    "overflow",
                    models.TextField(
                        choices=[("hold", "Hold them until they may go"), ("deny", "Refuse them")],
                        default="hold",
                        verbose_name="contacts over a cap or outside hours",
                    ),
                ),
                (
                    "max_hold",
                    core.configuration.fields.SpanField(
                        default=datetime.timedelta(days=27),
                        help_text="After this a held contact moves on without the email. A change applies to new holds.",
                        verbose_name="longest hold",
                    ),
                ),
                (
                    "send_days",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "send_hours",
                    models.CharField(
                        blank=True,
                        help_text="Such as 09:00-17:00 or 9am-5pm. Blank for all day.",
                        max_length=40,
                    ),
                ),
                (
                    "time_zone",
                    models.CharField(
                        blank=True,
                        help_text="Such as Europe/Berlin. Blank for the HubSpot account's.",
                        max_length=64,
                    ),
                ),
                (
                    "repeat_guard",
                    core.configuration.fields.SpanField(
                        blank=True,
                        default=datetime.timedelta(days=1),
                        help_text="A contact let through at the same workflow step within this time is refused. Blank for no guard.",
                        null=True,
                        verbose_name="re-enrollment guard",
                    ),
                ),
                (
                    "when_capped",
                    models.TextField(
                        choices=[("hold", "Hold them until they may go"), ("deny", "Refuse them")],
                        default="deny",
                        verbose_name="contacts over the frequency cap",
                    ),
                ),
                (
                    "exempt",
                    models.BooleanField(
                        default=False,
                        help_text="From the frequency cap and the re-enrollment guard: for confirmations and webinar links.",
                    ),
                ),
                (
                    "watch_only",
                    models.BooleanField(
                        default=False,
                        help_text="Let everyone through, its queue included, and record what the gate would have done.",
                    ),
                ),
                ("paused", models.BooleanField(default=False)),
            ],
            options={
                "ordering": ["key"],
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
            name="SendingPolicy",
            fields=[
                (
                    "id",
                    models.PositiveSmallIntegerField(
                        default=1, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "caps",
                    core.configuration.fields.RatesField(
                        blank=True,
                        help_text="Shared by all gates, such as 20,000/day. Separate several with commas. Blank for none.",
                        verbose_name="account-wide caps",
                    ),
                ),
                (
                    "frequency_cap",
                    core.configuration.fields.RateField(
                        blank=True,
                        default="4/7d",
                        help_text="Per contact, across gates and mail that HubSpot sent outside them. With 4/7d the fifth email in seven days is refused. Blank for none.",
                    ),
                ),
                (
                    "holds_everything",
                    models.BooleanField(default=False, editable=False, verbose_name="everything is held"),
                ),
            ],
            options={
                "verbose_name": "sending rules",
                "verbose_name_plural": "sending rules",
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
            name="Triage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("action", models.TextField(choices=[("release", "Release"), ("discard", "Discard")])),
                ("scope", models.TextField(verbose_name="contacts")),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("preview", "Not started"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("stopped", "Stopped"),
                            ("done", "Done"),
                        ],
                        default="preview",
                    ),
                ),
                (
                    "arrival_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("total", models.PositiveIntegerField(verbose_name="previewed")),
                ("position", models.PositiveIntegerField(default=0)),
                ("changed", models.PositiveIntegerField(default=0)),
                ("cleared_through", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(verbose_name="previewed at")),
                ("started_by", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
                ("finished_at", models.DateTimeField(blank=True, null=True, verbose_name="finished")),
            ],
            options={
                "verbose_name": "triage action",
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
            name="Odometer",
            fields=[
                (
                    "gate",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="throttling.gate",
                    ),
                ),
                ("total", models.BigIntegerField()),
                ("counted_at", models.DateTimeField()),
                ("paced_at", models.DateTimeField(null=True)),
                ("promised_until", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Arrival",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("lease_token", models.UUIDField(blank=True, editable=False, null=True)),
                ("callback_id", models.TextField(verbose_name="execution id")),
                ("received_at", models.DateTimeField(verbose_name="received")),
                ("workflow_id", models.TextField(blank=True, verbose_name="workflow")),
                ("contact_id", models.TextField(blank=True, verbose_name="HubSpot id")),
                ("email", models.TextField(blank=True)),
                ("action_id", models.TextField(blank=True, verbose_name="workflow step")),
                ("enrollment_id", models.TextField(blank=True)),
                ("can_wait", models.BooleanField(default=True)),
                ("is_first", models.BooleanField(default=True)),
                ("is_repeat", models.BooleanField(default=False, verbose_name="repeat enrollment")),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("allowed", "Let through"),
                            ("refused", "Refused"),
                            ("queued", "Queued"),
                            ("quarantined", "Quarantined"),
                            ("resting", "Held until eligible"),
                            ("parked", "Held: workflow is off"),
                            ("releasing", "Being released"),
                        ]
                    ),
                ),
                (
                    "reason",
                    models.TextField(
                        choices=[
                            ("ok", "Within all limits"),
                            ("rate_limited", "Over a cap"),
                            ("suppressed", "Suppressed"),
                            ("frequency_capped", "Too many recent emails"),
                            ("repeat_enrollment", "Repeat enrollment"),
                            ("paused", "Paused"),
                            ("outside_hours", "Outside send hours"),
                            ("no_email", "No email address"),
                            ("expired", "Expired"),
                            ("discarded", "Discarded"),
                        ]
                    ),
                ),
                (
                    "outcome",
                    models.GeneratedField(
                        db_persist=True,
                        expression=models.Case(models.When(state="refused", then="reason"), default="state"),
                        output_field=models.TextField(),
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                ("strikes", models.PositiveSmallIntegerField(default=0)),
                (
                    "watched_reason",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("ok", "Within all limits"),
                            ("rate_limited", "Over a cap"),
                            ("suppressed", "Suppressed"),
                            ("frequency_capped", "Too many recent emails"),
                            ("repeat_enrollment", "Repeat enrollment"),
                            ("paused", "Paused"),
                            ("outside_hours", "Outside send hours"),
                            ("no_email", "No email address"),
                            ("expired", "Expired"),
                            ("discarded", "Discarded"),
                        ],
                        verbose_name="watch-only would have said",
                    ),
                ),
                ("answered_at", models.DateTimeField()),
                ("deadline", models.DateTimeField(blank=True, null=True, verbose_name="held until at most")),
                ("finished_at", models.DateTimeField(blank=True, null=True, verbose_name="outcome given")),
                ("ask_again_at", models.DateTimeField(blank=True, null=True, verbose_name="may go again")),
                ("is_awaited", models.BooleanField(default=False)),
                ("first_sent_at", models.DateTimeField(blank=True, null=True)),
                ("sent_at", models.DateTimeField(blank=True, null=True, verbose_name="let through")),
                ("slot_at", models.DateTimeField(blank=True, null=True)),
                ("counted_at", models.DateTimeField(blank=True, null=True)),
                ("cleared_through", models.BigIntegerField(default=0)),
                (
                    "incident",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="sentinel.incident",
                    ),
                ),
                (
                    "gate",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="throttling.gate",
                    ),
                ),
                (
                    "triage",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="throttling.triage",
                    ),
                ),
            ],
            options={
                "abstract": False,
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
                    models.UniqueConstraint(fields=("contact_id", "address"), name="merged_address_once")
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
                    models.UniqueConstraint(fields=("address", "contact_id"), name="mirrored_address_once")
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
                        fields=("address", "subscription_id", "by_recipient"), name="resubscription_once"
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
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                (
                    "list_import",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="staged",
                        to="throttling.suppressionimport",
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
                        to="throttling.suppressionimport",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="HubSpotSend",
            fields=[
                ("event_id", models.TextField(primary_key=True, serialize=False)),
                ("email", models.TextField()),
                ("at", models.DateTimeField(db_index=True)),
                (
                    "arrival",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="confirmations",
                        to="throttling.arrival",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["email", "at"], name="hubspot_send_by_email")],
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
                        to="throttling.mirrorlist",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("mirror", "contact_id"), name="mirror_member_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Reading",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("total", models.BigIntegerField()),
                (
                    "gate",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="throttling.gate",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["gate", "at", "total"], name="reading_by_time")],
            },
        ),
        migrations.CreateModel(
            name="SendCounter",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("minute", models.DateTimeField(db_index=True)),
                ("arrived", models.PositiveIntegerField()),
                ("sent", models.PositiveIntegerField(verbose_name="let through")),
                ("held", models.PositiveIntegerField(verbose_name="held on arrival")),
                ("refused", models.PositiveIntegerField(verbose_name="refused on arrival")),
                (
                    "gate",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="throttling.gate"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("gate", "minute"), name="one_counter_a_minute")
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
                        choices=[("hubspot", "HubSpot"), ("file", "A file"), ("operator", "Added by hand")],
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
                        to="throttling.suppressionimport",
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
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(fields=["contact_id", "workflow_id", "id"], name="arrival_visits"),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(fields=["email", "sent_at"], name="arrival_by_email"),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("sent_at__isnull", False)),
                fields=["contact_id", "sent_at"],
                name="arrival_sends",
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("first_sent_at__isnull", False)), fields=["sent_at"], name="arrival_sent"
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["gate", "state", "id"],
                name="arrival_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["state", "due_at"], name="arrival_due"
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(
                    ("slot_at__isnull", False),
                    models.Q(("counted_at", None), ("slot_at__gt", models.F("counted_at")), _connector="OR"),
                ),
                fields=["gate", "slot_at"],
                name="arrival_loose_slots",
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("state__in", ["queued", "resting", "parked"])),
                fields=["state", "workflow_id", "cleared_through"],
                name="arrival_held_by_workflow",
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(fields=["received_at"], name="arrival_received"),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(fields=["outcome", "received_at"], name="arrival_by_outcome"),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(fields=["gate", "received_at"], name="arrival_by_gate"),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(fields=["gate", "outcome", "received_at"], name="arrival_by_gate_and_outcome"),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(fields=["workflow_id", "received_at"], name="arrival_by_workflow"),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("incident__isnull", False)),
                fields=["incident", "id"],
                name="arrival_by_incident",
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("triage__isnull", False)),
                fields=["triage", "id"],
                name="arrival_by_triage",
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("is_awaited", True)), fields=["ask_again_at"], name="arrival_awaited"
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("watched_reason__gt", "")),
                fields=["watched_reason", "received_at"],
                name="arrival_watched",
            ),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("detail", "not_accepted")), fields=["id"], name="arrival_not_accepted"
            ),
        ),
        migrations.AddConstraint(
            model_name="arrival",
            constraint=models.UniqueConstraint(fields=("callback_id",), name="throttling_arrival_once"),
        ),
    ]
