"""The page over HTTP, for this machine and for whoever has the token."""

import html
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from arrowseg.diagnostics.errors import UsageError
from arrowseg.io.temporary import private_page
from arrowseg.viewer.files import page_files
from arrowseg.viewer.messages import Reply, json_reply
from arrowseg.viewer.session import Session

_LOOPBACK = "127.0.0.1"
_HOST_NAMES = (_LOOPBACK, "localhost")
_LARGEST_REQUEST = 8 << 20
_FORBIDDEN, _NOT_FOUND, _TOO_LARGE = 403, 404, 413
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def application(session: Session, token: str) -> Starlette:
    async def page(request: Request) -> Response:
        """The same for every store, so it needs no token."""
        found = page_files().get(request.path_params.get("name", "index.html"))
        if not _is_own(request):
            return _refusal("This viewer answers only its own page.", _FORBIDDEN)
        if found is None:
            return _refusal("There is no such file.", _NOT_FOUND)
        return _response(Reply(found[0].encode(), found[1]))

    async def api(request: Request) -> Response:
        given = request.headers.get("authorization", "").encode()
        if not _is_own(request) or not secrets.compare_digest(given, f"Bearer {token}".encode()):
            return _refusal(
                "Open the whole address that `arrowseg view` printed, with its token.", _FORBIDDEN
            )
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_REQUEST:
                return _refusal("The request is too large. Pick fewer, or use Python.", _TOO_LARGE)
        return _response(await run_in_threadpool(session.answer, request.path_params["name"], bytes(body)))

    return Starlette(
        routes=[Route("/", page), Route("/{name}", page), Route("/api/{name}", api, methods=["POST"])]
    )


def _is_own(request: Request) -> bool:
    """Another site may point its name at this machine. The port is free, since a tunnel may change it."""
    host = request.headers.get("host", "")
    is_local = host.partition(":")[0] in _HOST_NAMES
    return is_local and request.headers.get("origin", f"http://{host}") == f"http://{host}"


def _response(reply: Reply) -> Response:
    return Response(reply.content, reply.status, _HEADERS, reply.media_type)


def _refusal(message: str, status: int) -> Response:
    return _response(json_reply({"error": message}, status))


def serve(session: Session, port: int, announce: Callable[[str], None], *, open_browser: bool) -> None:
    """Run until Ctrl-C. `announce` is given the URL once the port is open."""
    token = secrets.token_urlsafe(32)
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {error.strerror}. Give another --port, or none."
        ) from error
    url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/#token={token}"
    # Other users can read a process's arguments, so the browser is given a private file that leads on.
    redirect = f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">'
    with listener, private_page(redirect) as address:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(url)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        settings = uvicorn.Config(
            application(session, token),
            log_level="warning",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(settings).run([listener])
