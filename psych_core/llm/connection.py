"""Opens the connection to the server that the user named, and says why one failed."""

import os
import ssl
from typing import Any
from urllib.parse import SplitResult, parse_qsl

from psych_core.errors import InputError


def open_client(openai: Any, address: SplitResult, key: str | None, timeout: float, retries: int) -> Any:
    """Returns a client of the module `openai` for a base URL, or for the whole URL of its chat completions."""
    query = dict(parse_qsl(address.query))
    base_path = address.path.rstrip("/").removesuffix("/chat/completions")
    # Azure's addresses with an `api-version` take the key in a header of their own.
    headers = {"api-key": key} if key and "api-version" in query else {}
    verify = _certificates() if address.scheme == "https" else True
    return openai.OpenAI(
        base_url=address._replace(path=base_path, query="", fragment="").geturl(),
        default_query=query,
        default_headers=headers,
        api_key=key or "none",
        timeout=timeout,
        max_retries=retries,
        # Neither a redirect nor a proxy may take the data to a host that the user did not name.
        http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=False, verify=verify),
    )


def why_no_connection(error: BaseException) -> str:
    """Returns the kind of failure behind a connection error."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return "no connection, since the server's certificate is not trusted (name its authority in SSL_CERT_FILE)"
        cause = cause.__cause__ or cause.__context__
    return "no connection"


def _certificates() -> ssl.SSLContext | bool:
    """Returns the certificate authorities that the environment names, or True for the usual ones."""
    file, folder = (os.environ.get(name) or None for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    if not (file or folder):
        return True
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError:
        raise InputError(f"SSL_CERT_FILE: {file} is missing, or is not a file of PEM certificates.") from None
