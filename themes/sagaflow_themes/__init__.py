"""The dashboard themes that ship with SagaFlow, as TOML files."""
