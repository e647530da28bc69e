from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("throttling", "0002_hand_over_suppression"),
        ("portal", "0001_initial"),
    ]

    # The tables exist: the migration above renamed them.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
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
            ]
        )
    ]
