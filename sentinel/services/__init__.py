"""Everything in the sentinel that writes."""
