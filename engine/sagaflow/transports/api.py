"""Reaches the model through the Anthropic SDK.

The SDK is given finished bytes and asked for raw events, so a call costs neither its walk over the whole
conversation nor a pydantic model for each event. It is imported on first use, off the event loop.
"""

import asyncio
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

from pydantic_core import from_json

from sagaflow.domain.conversation import ModelReply, ModelRequest, TransportError
from sagaflow.domain.credentials import Credentials
from sagaflow.transports.body import encode, request_body
from sagaflow.transports.failures import api_failure, failure, stream_failures
from sagaflow.transports.pricing import priced
from sagaflow.transports.silence import silence_limit
from sagaflow.transports.stream import MessageStream

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

_DEFAULT_URL = "https://api.anthropic.com"
_CONNECT_SECONDS = 15
_CLOSING_SECONDS = 1
"""How long the end of a finished stream is awaited, so that its connection can be used again."""


@cache
def warm_up() -> None:
    """Load the SDK and the prices, which takes most of a second. Call it in a thread to spare the first call that."""
    import anthropic  # noqa: F401

    priced("", {})


class ApiTransport:
    """Belongs to one event loop."""

    def __init__(self) -> None:
        self._clients: dict[str, AsyncAnthropic] = {}
        self._opening = asyncio.Lock()

    async def complete(self, request: ModelRequest, on_output: Callable[[str], None]) -> ModelReply:
        client = await self._client(request.credentials)
        body = encode(request_body(request.setup, request.messages))
        stream = MessageStream(request.setup.model, on_output)
        with stream.billed(), _classified(request.credentials, request.silence_seconds):
            try:
                await _receive(client, body, stream, request)
            except Exception:
                if not stream.stop_reason:
                    raise
            if not stream.stop_reason:
                raise TransportError("transient", "the API's stream was cut before the reply's end")
            return stream.reply()

    async def release(self, conversation_id: str) -> None:
        """Nothing is held for a conversation."""

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    async def _client(self, credentials: Credentials) -> "AsyncAnthropic":
        name = credentials.fingerprint
        if name not in self._clients:
            async with self._opening:
                if name not in self._clients:
                    self._clients[name] = await asyncio.to_thread(_open, credentials)
        return self._clients[name]


async def probe(credentials: Credentials, timeout: float = 15) -> None:
    """Try the endpoint and the key with a request that costs nothing. Raises TransportError."""
    async with await asyncio.to_thread(_open, credentials) as client:
        import httpx2

        with _classified(credentials, timeout):
            async with asyncio.timeout(timeout):
                response = await client.get("/v1/models?limit=1", cast_to=httpx2.Response)
            if "json" not in response.headers.get("content-type", ""):
                raise api_failure(200, response.text, credentials)


def _open(credentials: Credentials) -> "AsyncAnthropic":
    key = credentials.api_key or credentials.auth_token
    if not key:
        raise TransportError("needs_person", "there is no API key. Set ANTHROPIC_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise TransportError("needs_person", "the API key holds a character that no key has. Check ANTHROPIC_API_KEY.")
    warm_up()
    import anthropic
    import httpx2

    url = None
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(credentials.base_url or _DEFAULT_URL)
    if not (url and url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16):
        raise TransportError("needs_person", "ANTHROPIC_BASE_URL is not a valid http:// or https:// address.")
    # With a key and a URL given, the SDK reads neither from the environment nor from a profile.
    client = anthropic.AsyncAnthropic(
        api_key=credentials.api_key or None,
        auth_token=None if credentials.api_key else key,
        base_url=url,
        max_retries=0,
        timeout=anthropic.Timeout(None, connect=_CONNECT_SECONDS),
        open_telemetry=False,
    )
    # No option keeps out the worker's ANTHROPIC_CUSTOM_HEADERS, which may hold another endpoint's secret.
    client._custom_headers = {}
    return client


async def _receive(client: "AsyncAnthropic", body: bytes, stream: MessageStream, request: ModelRequest) -> None:
    import httpx2
    from anthropic import AsyncStream

    async with silence_limit(request.silence_seconds) as heard:
        response = await client.post("/v1/messages", cast_to=httpx2.Response, content=body, stream=True)
        assert isinstance(response, httpx2.Response)
        try:
            if response.headers.get("content-type", "").startswith(("text/html", "application/json")):
                # A gateway may answer with the whole message at once.
                whole = _parsed(await response.aread())
                if not isinstance(whole, dict) or whole.get("type") != "message":
                    raise api_failure(200, whole, request.credentials)
                return stream.feed(whole)
            async for raw in AsyncStream.raw_events(response):
                if raw.event == "error":
                    raise api_failure(200, _parsed(raw.data.encode()), request.credentials)
                if raw.data and (event := from_json(raw.data))["type"] != "ping":
                    stream.feed(event)
                    heard(_CLOSING_SECONDS if stream.stop_reason else None)
        finally:
            await response.aclose()


def _parsed(body: bytes) -> object:
    try:
        return from_json(body)
    except ValueError:
        return body.decode(errors="replace")


@contextmanager
def _classified(credentials: Credentials, silence_seconds: float) -> Iterator[None]:
    """Nothing is chained to the TransportError, since the SDK's own errors are not redacted."""
    import anthropic
    import httpx2

    try:
        with stream_failures(credentials, silence_seconds):
            yield
    except anthropic.APIStatusError as error:
        refusal = api_failure(error.status_code, error.body, credentials)
        refusal.retry_after = _retry_after(error.response.headers.get("retry-after", ""))
        raise refusal from None
    except (anthropic.APIConnectionError, httpx2.RequestError) as error:
        host = httpx2.URL(credentials.base_url or _DEFAULT_URL).netloc.decode()
        cause = _root_cause(error)
        message = f"the connection to {host} failed: {str(cause) or type(cause).__name__}"
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise failure("needs_person", message, credentials, "Trust its certificate authority.") from None
        raise failure("transient", message, credentials) from None


def _root_cause(error: BaseException) -> BaseException:
    while (cause := error.__cause__ or error.__context__) and isinstance(cause, Exception):
        error = cause
    return error


def _retry_after(header: str) -> float | None:
    from email.utils import parsedate_to_datetime

    if header.replace(".", "", 1).isdecimal():
        return float(header)
    with suppress(ValueError):
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return None
