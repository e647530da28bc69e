from django.db import connection


def tables_that_mention(*texts):
    """Searches every column of every table, as one would search a dump."""
    with connection.cursor() as cursor:

        def mentions(table):
            search = f'SELECT 1 FROM "{table}" AS row WHERE row::text ILIKE ANY(%s)'
            cursor.execute(search, [[f"%{text}%" for text in texts]])
            return cursor.fetchone()

        return set(filter(mentions, connection.introspection.table_names()))
