"""Tells when a run that waits for credentials may try again."""

import time

from sagaflow.domain.credentials import recall
from sagaflow.store import Store

# A spend limit or a login is mended where SagaFlow cannot see it.
_TRY_AGAIN_SECONDS = 15 * 60


def access_stamp(store: Store, run_id: str) -> str:
    """Changes with the run's credentials, and with each `resume`. It is the id of the hold for credentials."""
    endpoint, resumes = store.holds.access(run_id)
    return f"credentials:{recall(store.paths, endpoint).fingerprint}:{resumes}"


def release_mended(store: Store) -> None:
    for run_id, hold_id, opened_at in store.holds.on_credentials():
        if hold_id != access_stamp(store, run_id):
            store.holds.close(run_id, hold_id)
        elif time.time() - opened_at > _TRY_AGAIN_SECONDS:
            store.holds.lift(run_id, hold_id)
