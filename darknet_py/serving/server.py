"""Listens on a port, decides who may ask, and answers on a thread beside the command's own work."""

import base64
import hmac
import ipaddress
import logging
import os
import re
import socket
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..errors import DarknetError, notes

KEY_VARIABLE = "DARKNET_PY_KEY"  # not an option, since other users can read a command line
_OWN_HOST = re.compile(r"(localhost|[0-9.]+|\[[0-9a-f:]+\])?(:[0-9]+)?")  # no DNS server can point these elsewhere
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)[0]
        if not (ipaddress.ip_address(address[0]).is_loopback or _key()):
            raise DarknetError(
                f"Other machines can reach --host {host}, so it needs a key. Put one in the variable {KEY_VARIABLE}. "
                'This prints a good one: python -c "import secrets; print(secrets.token_hex(16))"'
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise DarknetError(f"Cannot listen on {host}, port {port} ({error}). Choose another port or host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer would wait for an ACK
    return listener


@contextmanager
def serving(what: str, listener: socket.socket, routes: list[Route], patience: int, **options: Any) -> Iterator[None]:
    """When the block ends, the requests in hand get `patience` seconds to finish. `options` are uvicorn's."""
    handlers = dict.fromkeys((HTTPException, DarknetError, ClientDisconnect, Exception), _explain)
    options |= {"log_config": None, "log_level": "critical"}  # what a client sent may hold the key
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    options |= {"headers": list(_HEADERS.items()), "timeout_graceful_shutdown": patience, "ws": "none"}
    options |= {"proxy_headers": False}  # nothing here asks who the client is
    server = uvicorn.Server(uvicorn.Config(Starlette(routes=routes, exception_handlers=handlers), **options))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    host, port = listener.getsockname()[:2]
    thread.start()
    try:
        notes.info(f"Serving {what} at http://{f'[{host}]' if ':' in host else host}:{port}/")
        yield
    finally:
        server.should_exit = True
        thread.join()


def route(method: str, path: str, respond: Callable[[Request], Awaitable[Response]], needs_key: bool = True) -> Route:
    async def guarded(request: Request) -> Response:
        _require_own_site(request)
        if needs_key:
            require_key(request)
        return await respond(request)

    return Route(path, guarded, methods=[method])


def _require_own_site(request: Request) -> None:
    """A page on another site can make its visitor's browser ask us, and can even have its own name lead here."""
    headers, host = request.headers, request.headers.get("host", "").lower()
    if not (_OWN_HOST.fullmatch(host) or _key()):
        raise HTTPException(403, f"Call this server localhost or 127.0.0.1. For other names, set {KEY_VARIABLE}.")
    if site := headers.get("sec-fetch-site"):
        is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        is_own = is_link or site in ("same-origin", "none")
    else:  # browsers leave that out on plain HTTP to another machine
        is_own = headers.get("origin", f"//{host}").partition("//")[2] == host
    if not is_own:
        raise HTTPException(403, "Pages of other sites may not use this server.")


def require_key(request: Request, from_form: str = "") -> None:
    scheme, _, given = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            given = base64.b64decode(given).partition(b":")[2]
    if _key() and not hmac.compare_digest(from_form.encode() or given, _key()):
        problem = "The key is missing or wrong. Give it as the password with any user name, or as a Bearer token."
        raise HTTPException(401, problem, {"WWW-Authenticate": 'Basic realm="darknet-py", charset="UTF-8"'})


def _key() -> bytes:
    return os.fsencode(os.environ.get(KEY_VARIABLE, "").strip())


async def _explain(_: Request, error: Exception) -> Response:
    """In DeepStack's form, which suits the other routes too."""
    if isinstance(error, DarknetError | ClientDisconnect):
        error = HTTPException(400, str(error))
    if not isinstance(error, HTTPException):
        traceback.print_exception(error)
        error = HTTPException(500, "The server failed, and its log says why.")
    return JSONResponse({"success": False, "error": error.detail}, error.status_code, error.headers)
