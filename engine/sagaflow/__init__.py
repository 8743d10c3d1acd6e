"""SagaFlow."""
