"""Plain types, settings and paths. Every other layer builds on these."""
