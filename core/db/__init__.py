"""What PostgreSQL does for us beyond the ORM."""
