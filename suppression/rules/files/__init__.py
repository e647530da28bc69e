"""Reading suppression lists: from a file's bytes to addresses and reasons, with no database."""
