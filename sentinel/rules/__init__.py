"""The sentinel's decisions, as pure functions: no database, clock or network."""
