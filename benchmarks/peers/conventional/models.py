from django.db import models


class Gate(models.Model):
    key = models.CharField(max_length=100, unique=True)
    hourly_cap = models.PositiveIntegerField()

    def __str__(self) -> str:
        return self.key


class Suppression(models.Model):
    email = models.EmailField(unique=True)

    def __str__(self) -> str:
        return self.email


class Execution(models.Model):
    callback_id = models.CharField(max_length=200, unique=True)
    gate = models.ForeignKey(Gate, models.CASCADE)
    contact_id = models.CharField(max_length=200, db_index=True)
    email = models.EmailField()
    reason = models.CharField(max_length=20)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.callback_id
