from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0005_what_the_self_test_learned"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="failed_calls",
            field=models.PositiveSmallIntegerField(default=0),
        ),
    ]
