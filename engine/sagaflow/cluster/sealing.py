"""Authenticated encryption for all that goes through Temporal, whose server any local account can reach."""

import hashlib
import os
from collections.abc import Sequence
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec, SerializationContext, WithSerializationContext

from sagaflow.domain.errors import DaemonError
from sagaflow.domain.paths import write_atomically
from sagaflow.store import Store
from sagaflow.store.blobs import Blobs

_SEALED = b"binary/sagaflow-sealed"
_STORED = b"binary/sagaflow-stored"
_NONCE_BYTES = 12
# Hundreds of these must fit in the 4 MB of one workflow task.
_LARGEST_INLINE_BYTES = 4096
# No converter knows this encoding, so whatever gets such a payload fails before it can act.
_FORGED = Payload(metadata={"encoding": b"not-sealed-with-this-key"})


class Seal:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._cipher = AESGCM(key)
        self.id = self.name(b"key id")[:16]

    def name(self, content: bytes) -> str:
        """A content address that tells nothing to someone without the key."""
        return hashlib.blake2b(content, key=self._key, digest_size=20).hexdigest()

    def close(self, content: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, content, None)

    def open(self, sealed: bytes) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)


def load_seal(store: Store) -> Seal:
    """Read the user's key, or make one. Never go on with another key than the one that open runs were sealed with."""
    file = store.paths.key_file
    with store.database.transaction():
        try:
            seal: Seal | None = Seal(bytes.fromhex(file.read_text()))
        except (FileNotFoundError, ValueError):
            seal = None
        if seal and seal.id == store.meta("key"):
            return seal
        if stranded := store.runs.in_flight():
            raise DaemonError(
                f"{file} is missing or has changed, and {len(stranded)} open runs are sealed with it. Restore it, "
                f"or give each one up with `sagaflow cancel --force`: {' '.join(stranded[:5])}"
            )
        if seal is None:
            key = AESGCM.generate_key(256)
            write_atomically(file, key.hex().encode())
            seal = Seal(key)
        store.set_meta("key", seal.id)
        return seal


class SealingCodec(PayloadCodec, WithSerializationContext):
    """Also moves large payloads to the blobs, so that none meets Temporal's size limits."""

    def __init__(self, seal: Seal, blobs: Blobs, run_id: str = "") -> None:
        self._seal = seal
        self._blobs = blobs
        self._run_id = run_id

    def with_context(self, context: SerializationContext) -> Self:
        """A payload is stored with its run's other blobs, and freed with them."""
        return type(self)(self._seal, self._blobs, (getattr(context, "workflow_id", None) or "").partition("/")[0])

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._encode(payload.SerializeToString()) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._decode(payload) for payload in payloads]

    async def _encode(self, content: bytes) -> Payload:
        if len(content) <= _LARGEST_INLINE_BYTES or not self._run_id:
            return Payload(metadata={"encoding": _SEALED}, data=self._seal.close(content))
        name = self._seal.name(content)
        await self._blobs.put(self._run_id, name, content)
        return Payload(metadata={"encoding": _STORED}, data=self._seal.close(f"{self._run_id}/{name}".encode()))

    async def _decode(self, payload: Payload) -> Payload:
        try:
            content = self._seal.open(payload.data)
        except (InvalidTag, ValueError):
            return _FORGED
        if payload.metadata["encoding"] != _STORED:
            return Payload.FromString(content)
        if (stored := await self._blobs.get(*content.decode().split("/"))) is None:
            raise DaemonError("A payload is missing from the blob store.")
        return Payload.FromString(stored)
