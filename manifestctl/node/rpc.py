"""gRPC calls. grpc is loaded at the first one, so a process may fork freely until then."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 64 << 20),
    # Notice a restarted server soon, and never inherit another channel's back-off.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
)


class CallFailed(Exception):
    """`code` is the name of a gRPC status, such as NOT_FOUND."""

    def __init__(self, code: str, details: str) -> None:
        super().__init__(details or code)
        self.code = code


class Tls(NamedTuple):
    """The authority to trust and the client's own identity, in PEM."""

    authority: bytes | None = None
    key: bytes | None = None
    certificate: bytes | None = None


class Channel:
    def __init__(self, target: str, tls: Tls | None = None, headers: tuple[tuple[str, str], ...] = ()) -> None:
        self._target, self._tls, self._headers = target, tls, headers
        self._channel: Any = None

    def call(self, method: str, request: str, answer: str, timeout: float, /, **fields: object) -> Any:
        """`request` and `answer` name messages of `messages.py`."""
        with self._connected() as (channel, message):
            stub = channel.unary_unary(method, message(request).SerializeToString, message(answer).FromString)
            return stub(message(request)(**fields), timeout=timeout, metadata=self._headers)

    def stream(self, method: str, answer: str, timeout: float) -> Iterator[Any]:
        """Yields the answers to an empty request. `timeout` is for all of them."""
        with self._connected() as (channel, message):
            yield from channel.unary_stream(method, bytes, message(answer).FromString)(b"", timeout=timeout)

    @contextmanager
    def _connected(self) -> Iterator[tuple[Any, Any]]:
        grpc, loader = _load()
        if loader != os.getpid():
            raise CallFailed("FAILED_PRECONDITION", "gRPC cannot be used in a process forked after its first use")
        from manifestctl.node.messages import message

        if self._channel is None and self._tls:
            self._channel = grpc.secure_channel(self._target, grpc.ssl_channel_credentials(*self._tls), OPTIONS)
        elif self._channel is None:
            self._channel = grpc.insecure_channel(self._target, (*OPTIONS, ("grpc.default_authority", "localhost")))
        try:
            yield self._channel, message
        except grpc.RpcError as error:
            raise CallFailed(error.code().name, error.details()) from None

    def close(self) -> None:
        if self._channel is not None and _load()[1] == os.getpid():
            self._channel.close()
        self._channel = None


@cache
def _load() -> tuple[Any, int]:
    # Otherwise grpc writes to our stderr, at the latest when an editor or systemctl is started.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    try:
        import grpc
    except ImportError as error:
        raise CallFailed("UNIMPLEMENTED", f"grpcio cannot be loaded: {error}") from None
    return grpc, os.getpid()
