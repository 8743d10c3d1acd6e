"""The SagaFlow dashboard."""
