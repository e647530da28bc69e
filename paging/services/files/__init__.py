"""A file of contacts or companies: read, mapped, previewed whole, and handed to a run."""
