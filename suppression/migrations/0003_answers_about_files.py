from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("suppression", "0002_rejected_look_ups"),
    ]

    operations = [
        migrations.CreateModel(
            name="RememberedAnswers",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("fingerprint", models.TextField(unique=True)),
                ("answers", models.JSONField(default=dict)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.RemoveIndex(
            model_name="suppressionentry",
            name="suppression_domain",
        ),
        migrations.AddField(
            model_name="stagedaddresses",
            name="dates",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="suppressionimport",
            name="columns",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="suppressionimport",
            name="dated",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="suppressionimport",
            name="revision",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="suppressionimport",
            name="state",
            field=models.TextField(
                choices=[
                    ("reading", "Reading the file"),
                    ("asking", "Waiting for your answers"),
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
    ]
