"""Serves the participant's page and the operator's on loopback, each under a secret address of its own."""

import contextlib
import errno
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock

from pmlf_jax.recorder import operator, visits
from pmlf_jax.recorder.manifest import Manifest
from pmlf_jax.recorder.paradigm import LONGEST_SECONDS, WORDS, Paradigm
from pmlf_jax.recorder.people import Refusal
from pmlf_jax.recorder.study import Study
from pmlf_jax.recorder.withdrawal import withdraw
from psych_core.errors import InputError, import_extra, require
from psych_core.files.cells import id_key
from psych_core.runtime.progress import say

MOST_UPLOAD_BYTES = 8 * 2**20
_SECONDS_BETWEEN_LOOKS = 2.0
_OF_BOTH = ("api.js", "elements.js", "style.css")
_PAGE = {"": "index.html"} | {name: name for name in ("recorder.js", "take.js", *_OF_BOTH)}
_OPERATORS_PAGE = {"": "operator.html"} | {name: name for name in ("operator.js", "operator.css", *_OF_BOTH)}
_WITHOUT_EFFECT = ("find", "state", "begin", "abandon", "overview", "clips")  # These change no row of the manifest.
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


class Desk:
    """A study with its manifest, which one request or one look at the manifest may use at a time."""

    def __init__(self, folder: Path, paradigm: Paradigm) -> None:
        self.study, self.lock = Study(folder, paradigm), threading.Lock()
        self.manifest = Manifest(self.study)
        visits.set_aside_abandoned(self.study)
        self.manifest.update()

    def catch_up(self) -> None:
        """Finishes an interrupted change, and takes in a manifest that somebody has saved."""
        if self.study.settle() or self.manifest.has_changed or self.manifest.fault:
            self.manifest.update()

    def watch(self, stopped: threading.Event) -> None:
        """Catches up every few seconds, so that the rows which a stale spreadsheet has dropped are soon back."""
        while not stopped.wait(_SECONDS_BETWEEN_LOOKS):
            with self.lock, contextlib.suppress(OSError):
                self.catch_up()


def serve(paradigm: Paradigm, output: Path, port: int, announce: Callable[[str, str], object]) -> None:
    """Serves both pages until the process ends, and stores the recordings in `output`.

    `announce` is called with the addresses of the participant's and the operator's page as soon as they can be opened.
    """
    waitress = import_extra("waitress", "record")
    require(not output.is_file(), f"output: {output} is a file.")
    output.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with filelock.FileLock(output / ".lock", timeout=0), socket.create_server(("127.0.0.1", port)) as listener:
            port, tokens = listener.getsockname()[1], (secrets.token_urlsafe(24), secrets.token_urlsafe(24))
            desk, stopped = Desk(output.resolve(), paradigm), threading.Event()
            threading.Thread(target=desk.watch, args=[stopped], daemon=True).start()
            app = make_app(desk, port, *tokens)
            announce(*(f"http://127.0.0.1:{port}/{token}/" for token in tokens))
            waitress.serve(app, sockets=[listener], max_request_body_size=MOST_UPLOAD_BYTES, _quiet=True)
            stopped.set()
            with desk.lock:
                desk.catch_up()
    except filelock.Timeout:
        raise InputError(f"output: another recorder is using {output}.") from None
    except OSError as error:
        require(error.errno != errno.EADDRINUSE, f"port: {port} is in use. Choose another, or 0 for any.")
        raise


def make_app(desk: Desk, port: int, token: str, operators_token: str) -> Any:
    """Returns the Flask app that serves each page, with its files and its actions, under its own secret token."""
    flask, paradigm = import_extra("flask", "record"), desk.study.paradigm
    app, request = flask.Flask(__name__, static_folder=None), flask.request
    app.config["MAX_CONTENT_LENGTH"] = MOST_UPLOAD_BYTES
    stimuli = list(dict.fromkeys(file for clip in paradigm.clips for file in clip.files))

    def has(secret: str) -> bool:
        return secrets.compare_digest(request.path.split("/")[1].encode(), secret.encode())

    @app.before_request
    def guard() -> None:
        """Refuses a request unless it has a token and comes from the recorder's own page.

        Checking Host stops a site whose name points here, and checking Origin stops a page of any other site or port.
        """
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        is_local = host in (f"127.0.0.1:{port}", f"localhost:{port}")
        is_own_page = origin == f"http://{host}" or (origin is None and request.method in ("GET", "HEAD"))
        if not (is_local and is_own_page and (has(token) or has(operators_token))):
            flask.abort(403, paradigm.words["no_server"])

    @app.after_request
    def restrict(response: Any) -> Any:
        response.headers.update(_HEADERS)
        return response

    def refusal(word: str, status: int) -> Any:
        return {"word": word, "message": (WORDS if has(operators_token) else paradigm.words)[word]}, status

    @app.errorhandler(InputError)
    def refused(error: InputError) -> Any:
        if isinstance(error, Refusal):
            return refusal(str(error), 400)
        return ({"message": str(error)}, 400) if has(operators_token) else refusal("not_written", 400)

    @app.errorhandler(OSError)
    def not_written(error: OSError) -> Any:
        say(f"A file could not be written: {error.strerror}.")
        return refusal("disk_full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "not_written", 507)

    @app.get("/<_>/", defaults={"name": ""})
    @app.get("/<_>/<name>")
    def page(_: str, name: str) -> Any:
        files = _OPERATORS_PAGE if has(operators_token) else _PAGE
        return flask.send_file(Path(__file__).parent / "page" / files[name]) if name in files else flask.abort(404)

    @app.get("/<_>/stimuli/<int:number>")
    def stimulus(_: str, number: int) -> Any:
        return flask.send_file(stimuli[number]) if number < len(stimuli) else flask.abort(404)

    @app.get("/<_>/api/paradigm")
    def described(_: str) -> Any:
        clips = [
            vars(clip) | {"files": [f"stimuli/{stimuli.index(file)}" for file in clip.files]} for clip in paradigm.clips
        ]
        return vars(paradigm) | {"clips": clips, "longest": LONGEST_SECONDS}

    @app.post("/<_>/api/piece")
    def piece(_: str) -> Any:
        content, offset = request.get_data(), request.args.get("offset", -1, int)
        with desk.lock:
            visits.add_piece(desk.study, request.args["visit"], request.args["take"], offset, content)
        return {}

    @app.post("/<_>/api/<action>")
    def act(_: str, action: str) -> Any:
        body, carry_out = request.get_json(), _operate if has(operators_token) else _record
        try:
            with desk.lock:
                desk.catch_up()
                reply = carry_out(desk, action, body)
                if action not in _WITHOUT_EFFECT:
                    desk.manifest.update()
                return reply or {}
        except (KeyError, TypeError, OverflowError):
            flask.abort(400)

    return app


def _record(desk: Desk, action: str, body: dict[str, Any]) -> dict[str, Any] | None:
    """Carries out an action of the participant's page, given the request's JSON body, and returns the reply."""
    study, key = desk.study, str(body.get("visit"))
    match action:
        case "find":
            return visits.find(study, str(body["id"]))
        case "consent":
            return visits.consent(study, str(body["id"]), str(body["label"]), _number(body["visits"], int))
        case "state":
            return visits.state(study, key)
        case "begin":
            return visits.begin(study, key, _number(body["step"], int), _number(body["clip"], int))
        case "finish":
            starts, end = [_number(start, float) for start in body["starts"]], _number(body["end"], float)
            return visits.finish(study, key, str(body["take"]), _number(body["size"], int), starts, end)
        case "abandon":
            return visits.abandon(study, key, str(body["take"]))
        case "skip":
            return visits.skip(study, key, _number(body["step"], int), _number(body["clip"], int))
        case "close":
            return visits.close(study, key, _number(body["step"], int))
        case "withdraw":
            person, visit = study.visit(key)
            if visit.step != _number(body["step"], int):
                raise Refusal("stale")
            say(f"A participant has withdrawn. {withdraw(study, desk.manifest, person, [visit])}")
            return None
    raise KeyError(action)


def _operate(desk: Desk, action: str, body: dict[str, Any]) -> dict[str, Any] | None:
    """Carries out an action of the operator's page, given the request's JSON body, and returns the reply."""
    study, key = desk.study, str(body.get("visit"))
    match action:
        case "overview":
            return operator.overview(study, desk.manifest)
        case "clips":
            return operator.clips_of(study, key)
        case "label":
            operator.set_label(study, key, str(body["label"]))
        case "want":
            operator.want(study, key, _number(body["clip"], int), bool(body["is_wanted"]))
        case "use":
            operator.use_take(study, key, _number(body["clip"], int), str(body["take"]))
        case "id":
            return operator.change_id(study, key, str(body["id"]), bool(body["all_visits"]), bool(body["may_merge"]))
        case "withdraw":
            person, _ = study.visit(key)
            require(
                id_key(str(body["id"])) == id_key(person.id), "That is not this person's id, so nothing is deleted."
            )
            return {"message": withdraw(study, desk.manifest, person, list(person.visits))}
        case _:
            raise KeyError(action)
    return None


def _number(value: Any, kind: type) -> Any:
    """Converts a request's value to `kind`, or raises InputError unless it is a number from 0 to below 2**40."""
    require(
        isinstance(value, int | float) and 0 <= value < 2**40, "The request has a value that is not a valid number."
    )
    return kind(value)
