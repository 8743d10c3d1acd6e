"""A conversation is an append-only chain of content-addressed blobs: the setup, then one link for each message."""

import json
from collections import OrderedDict

from sagaflow.cluster.sealing import Seal
from sagaflow.domain.conversation import Json, Setup
from sagaflow.domain.errors import SagaFlowError
from sagaflow.store.blobs import Blobs

_CACHE_BYTES = 24_000_000
_REFERENCE = "$blob"


class Conversations:
    def __init__(self, blobs: Blobs, seal: Seal) -> None:
        self._blobs = blobs
        self._seal = seal
        self._cache: OrderedDict[tuple[str, str], tuple[Json, int]] = OrderedDict()
        self._cached_bytes = 0

    async def start(self, run_id: str, setup: Setup) -> str:
        return await self._put(run_id, setup.model_dump())

    async def append(self, run_id: str, head: str, role: str, content: list[Json]) -> str:
        return await self._put(run_id, {"parent": head, "role": role, "content": content})

    async def refer_to(self, run_id: str, block: Json) -> Json:
        """Store a block, and return a small one that stands for it in a later message."""
        return {_REFERENCE: await self._put(run_id, block)}

    async def last_message(self, run_id: str, head: str) -> list[Json]:
        return list((await self._get(run_id, head))["content"])

    async def load(self, run_id: str, head: str) -> tuple[Setup, list[Json]]:
        links = [await self._get(run_id, head)]
        while "parent" in links[-1]:
            links.append(await self._get(run_id, links[-1]["parent"]))
        setup = Setup.model_validate(links.pop())
        messages: list[Json] = []
        for link in reversed(links):
            content = [
                await self._get(run_id, block[_REFERENCE]) if _REFERENCE in block else block
                for block in link["content"]
            ]
            if link["role"] == "user" and messages and messages[-1]["role"] == "user":
                messages[-1]["content"] += content
            else:
                messages.append({"role": link["role"], "content": content})
        return setup, messages

    async def _put(self, run_id: str, value: Json) -> str:
        content = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        name = self._seal.name(content)
        if (run_id, name) not in self._cache:
            await self._blobs.put(run_id, name, content)
            self._remember(run_id, name, content)
        return name

    async def _get(self, run_id: str, name: str) -> Json:
        if cached := self._cache.get((run_id, name)):
            self._cache.move_to_end((run_id, name))
            return cached[0]
        if (content := await self._blobs.get(run_id, name)) is None:
            raise SagaFlowError("The conversation is no longer in the blob store.")
        return self._remember(run_id, name, content)

    def _remember(self, run_id: str, name: str, content: bytes) -> Json:
        value: Json = json.loads(content)
        if (run_id, name) not in self._cache:
            self._cache[run_id, name] = value, len(content)
            self._cached_bytes += len(content)
        while self._cached_bytes > _CACHE_BYTES:
            self._cached_bytes -= self._cache.popitem(last=False)[1][1]
        return value
