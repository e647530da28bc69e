"""Settings as people type them, in a form or in the TOML file."""
