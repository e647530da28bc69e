from typing import Any

from django.db.models import Lookup


class AnyOf(Lookup[Any]):
    """`field__any=values` is `__in` for hot paths: one array, with no preparation of each plain value."""

    lookup_name = "any"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, parameters = self.process_lhs(compiler, connection)
        return f"{column} = ANY(%s)", (*parameters, list(self.rhs))
