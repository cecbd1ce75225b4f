"""Serves the recording page on loopback, under an address that only the operator is told."""

import errno
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock

from pmlf_jax.recorder.paradigm import LONGEST_SECONDS, Paradigm
from pmlf_jax.recorder.people import People
from pmlf_jax.recorder.takes import TooShort
from psych_core.errors import InputError, import_extra, require

MOST_UPLOAD_BYTES = 8 * 2**20
_PAGE = {"": "index.html", "recorder.js": "recorder.js", "take.js": "take.js", "style.css": "style.css"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; media-src 'self'; "
        "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(paradigm: Paradigm, output: Path, port: int, announce: Callable[[str], object]) -> None:
    """Serves the recording page until the process ends, and stores the recordings in `output`.

    `announce` is called with the page's address as soon as the page can be opened.
    """
    waitress = import_extra("waitress", "record")
    require(not output.is_file(), f"output: {output} is a file.")
    output.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with filelock.FileLock(output / ".lock", timeout=0), socket.create_server(("127.0.0.1", port)) as listener:
            port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
            app = make_app(paradigm, People(output.resolve(), paradigm), port, token)
            announce(f"http://127.0.0.1:{port}/{token}/")
            waitress.serve(app, sockets=[listener], max_request_body_size=MOST_UPLOAD_BYTES, _quiet=True)
    except filelock.Timeout:
        raise InputError(f"output: another recorder is using {output}.") from None
    except OSError as error:
        require(error.errno != errno.EADDRINUSE, f"port: {port} is in use. Choose another, or 0 for any.")
        raise


def make_app(paradigm: Paradigm, people: People, port: int, token: str) -> Any:
    """Returns the Flask app that serves the recording page, the stimuli and the page's API, under a secret token."""
    flask = import_extra("flask", "record")
    app, request, lock = flask.Flask(__name__, static_folder=None), flask.request, threading.Lock()
    app.config["MAX_CONTENT_LENGTH"] = MOST_UPLOAD_BYTES
    stimuli = list(dict.fromkeys(file for clip in paradigm.clips for file in clip.files))
    routes = flask.Blueprint("recorder", __name__, url_prefix=f"/{token}")

    @app.before_request
    def guard() -> None:
        """Refuses a request unless it has the token and comes from the recorder's own page.

        Checking Host stops a site whose name points here, and checking Origin stops a page of any other site or port.
        """
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        is_local = host in (f"127.0.0.1:{port}", f"localhost:{port}")
        is_own_page = origin == f"http://{host}" or (origin is None and request.method in ("GET", "HEAD"))
        has_token = secrets.compare_digest(request.path.split("/")[1].encode(), token.encode())
        if not (is_local and is_own_page and has_token):
            flask.abort(403, "Open the address that the recorder printed.")

    @app.after_request
    def restrict(response: Any) -> Any:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(InputError)
    def refused(error: InputError) -> Any:
        return {"message": paradigm.words["too_short"] if isinstance(error, TooShort) else str(error)}, 400

    @app.errorhandler(OSError)
    def not_written(error: OSError) -> Any:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return {"message": paradigm.words["disk_full"] if is_full else f"A file could not be written: {error}."}, 507

    @routes.get("/", defaults={"name": ""})
    @routes.get("/<name>")
    def page(name: str) -> Any:
        return flask.send_file(Path(__file__).parent / "page" / _PAGE[name]) if name in _PAGE else flask.abort(404)

    @routes.get("/stimuli/<int:number>")
    def stimulus(number: int) -> Any:
        return flask.send_file(stimuli[number]) if number < len(stimuli) else flask.abort(404)

    @routes.get("/api/paradigm")
    def described() -> Any:
        clips = [
            vars(clip) | {"files": [f"stimuli/{stimuli.index(file)}" for file in clip.files]} for clip in paradigm.clips
        ]
        return vars(paradigm) | {"clips": clips, "longest": LONGEST_SECONDS}

    @routes.post("/api/piece")
    def piece() -> Any:
        content = request.get_data()
        with lock:
            people.take(request.args["id"], request.args["take"])[1].add(request.args.get("offset", -1, int), content)
        return {}

    @routes.post("/api/<action>")
    def act(action: str) -> Any:
        try:
            with lock:
                return _act(people, action, request.get_json())
        except (KeyError, TypeError, OverflowError):
            flask.abort(400)

    app.register_blueprint(routes)
    return app


def _act(people: People, action: str, body: dict[str, Any]) -> dict[str, Any]:
    """Carries out one action that the page requests, given the request's JSON body, and returns the reply."""
    name = str(body["id"]).strip()
    match action:
        case "find":
            person = people.find(name)
            return {"begun": person is not None, "next": len(person.clips) if person else 0}
        case "begin":
            return {"take": people.begin(name, _number(body["clip"], int))}
        case "consent":
            people.consent(name, str(body["label"]))
        case "finish":
            starts, end = [_number(start, float) for start in body["starts"]], _number(body["end"], float)
            people.finish(name, str(body["take"]), _number(body["size"], int), starts, end)
        case "skip":
            people.skip(name, _number(body["clip"], int))
        case "close":
            people.close(name)
        case "withdraw":
            people.withdraw(name)
        case _:
            raise KeyError(action)
    return {}


def _number(value: Any, kind: type) -> Any:
    """Converts a request's value to `kind`, or raises InputError unless it is a number from 0 to below 2**40."""
    require(
        isinstance(value, int | float) and 0 <= value < 2**40, "The request has a value that is not a valid number."
    )
    return kind(value)
