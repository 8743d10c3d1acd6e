"""The skills that ship with SagaFlow, one folder each."""
