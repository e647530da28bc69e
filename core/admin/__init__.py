from core.admin import alerts
from core.admin.base import ConsoleAdmin, RecordAdmin, SingletonAdmin
from core.admin.connections import ConnectionAdmin, MappingInline
from core.admin.operations import Done, OperationForm, Preview, ReasonRequiredForm, Refused, operation

__all__ = [
    "ConnectionAdmin",
    "ConsoleAdmin",
    "Done",
    "MappingInline",
    "OperationForm",
    "Preview",
    "ReasonRequiredForm",
    "RecordAdmin",
    "Refused",
    "SingletonAdmin",
    "alerts",
    "operation",
]
