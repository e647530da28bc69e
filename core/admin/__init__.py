from core.admin import alerts
from core.admin.base import ConsoleAdmin, RecordAdmin, SingletonAdmin
from core.admin.connections import ConnectionAdmin, MappingInline
from core.admin.operations import OperationForm, Preview, ReasonRequiredForm, Refused, operation

__all__ = [
    "ConnectionAdmin",
    "ConsoleAdmin",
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
