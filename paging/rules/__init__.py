"""Pure decisions: no database, clock or network."""
