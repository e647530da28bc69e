from typing import Any

from django.db.models import Lookup


class AnyOf(Lookup[Any]):
    """`field__any=values` is `__in` for hot paths: one array, with no preparation of each plain value."""

    lookup_name = "any"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, parameters = self.process_lhs(compiler, connection)
        # Small numbers are sent as a narrower type. PostgreSQL hashes only an array of the column's own,
        # and would otherwise walk all of it for every row.
        cast = "::bigint[]" if self.lhs.output_field.cast_db_type(connection) == "bigint" else ""
        return f"{column} = ANY(%s{cast})", (*parameters, list(self.rhs))
