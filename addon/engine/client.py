"""The one render worker that F12 and every viewport share."""

import threading

from viewsmith.exchange.errors import ViewsmithError

from ..preferences import current_backend, needs_refresh
from ..worker.field_client import FieldClient

_lock = threading.RLock()  # F12 comes from a thread of its own.
_client: FieldClient | None = None


def shared_client() -> FieldClient:
    global _client
    backend = current_backend()
    if needs_refresh(backend):
        raise ViewsmithError("The backend is older than the add-on.", "Press Check Backend in its preferences.")
    with _lock:
        if _client is None or _client.backend != backend or not _client.worker.is_running():
            close_client()
            _client = FieldClient(backend)
        return _client


def close_client() -> None:
    global _client
    with _lock:
        if _client is not None:
            _client.close()
            _client = None
