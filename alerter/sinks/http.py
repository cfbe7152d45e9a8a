"""One HTTP request, and what its failure means. A URL may be a secret, so no error names more of it than the host."""

import base64
import math
import os
import re
import ssl
import time
import urllib.request
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from alerter.sinks.protocol import MessageRefusedError, SendError, SinkRefusedError, UncertainSendError

_MAX_RETRY_AFTER_S = 3600.0  # a longer Retry-After is probably a mistake
_WORTH_RETRYING = (408, 409, 423, 425, 429)
_BAD_MESSAGE = (400, 413, 422)
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_CA_BUNDLES = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/ca-bundle.pem")
_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)  # OpenSSL's codes for a chain that leads to no trusted certificate


def check_url(key: str, url: str) -> None:
    """Reject a bad URL when the config is read. urllib's own error would come later, and quote the URL."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", url.strip()):
        raise ValueError(f"{key} must be an http:// or https:// URL, in ASCII and without spaces")


def check_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]*", value):
            raise ValueError(f"the header {name!r} must have a plain name and one line of ASCII as its value")


def host_of(url: str) -> str:
    return urlsplit(url.strip()).netloc.rpartition("@")[2]


def post_json(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> None:
    """A user and password in the URL are sent as basic authentication."""
    parts = urlsplit(url.strip())
    own = {"Content-Type": "application/json", "User-Agent": "alerter"}
    if parts.username is not None:
        login = unquote(f"{parts.username}:{parts.password or ''}")
        own["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    request = urllib.request.Request(parts._replace(netloc=host_of(url)).geturl(), body, own | dict(headers))
    try:
        urllib.request.build_opener(_NoRedirects).open(request, timeout=timeout).close()
    except HTTPError as error:
        with error:
            raise refusal(host_of(url), error.code, dict(error.headers)) from None
    except (OSError, HTTPException, UnicodeError) as error:
        raise unreachable(host_of(url), error) from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib follows a redirect with a GET and no body, which would pass for a delivery."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def refusal(host: str, status: int, headers: Mapping[str, str]) -> SendError:
    """The answer's body is left out, since servers and proxies echo what they were sent."""
    reason = f"{host} answered {status} {_PHRASES.get(status, '')}".rstrip()
    if status == HTTPStatus.GATEWAY_TIMEOUT:  # it was passed on, and may have been acted on
        return UncertainSendError(reason, retry_after=retry_after(headers))
    if status >= 500 or status in _WORTH_RETRYING:
        return SendError(reason, retry_after=retry_after(headers))
    if status in _BAD_MESSAGE:
        return MessageRefusedError(reason)
    if status < 400:
        return SinkRefusedError(f"{reason}: give the URL that it redirects to")
    return SinkRefusedError(f"{reason}: check the URL and the credentials")


def unreachable(host: str, error: Exception) -> SendError:
    """urllib wraps in URLError what goes wrong before the request is out. After that, it may have arrived."""
    cause, failure = (error.reason, SendError) if isinstance(error, URLError) else (error, UncertainSendError)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return SinkRefusedError(f"cannot trust {host}: {certificate_problem(cause)}")
    if isinstance(cause, TimeoutError):
        return failure(f"{host} did not answer in time; if this node needs a proxy, set HTTPS_PROXY")
    if isinstance(cause, OSError):
        return failure(f"cannot reach {host}: {cause.strerror or cause}")
    return failure(f"{host} gave no answer that could be understood ({type(cause).__name__})")


def certificate_problem(error: ssl.SSLCertVerificationError) -> str:
    """Why a server's certificate was refused, and what to do. A Python built elsewhere may find no CA certificates."""
    if error.verify_code not in _UNKNOWN_ISSUER:
        return error.verify_message
    found = ssl.get_default_verify_paths()
    if found.cafile or (found.capath and os.listdir(found.capath)):
        return f"{error.verify_message}; if your site has its own CA, set SSL_CERT_FILE to a bundle that includes it"
    bundle = next(filter(os.path.exists, _CA_BUNDLES), "/path/to/ca-bundle.crt")
    return f"this Python finds no CA certificates; put SSL_CERT_FILE={bundle} in alerter.env, and restart alerter"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The header holds seconds or a date."""
    value = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return min(max(seconds, 0.0), _MAX_RETRY_AFTER_S) if math.isfinite(seconds) else None


def joined(errors: list[SendError]) -> SendError:
    """One error for a message that none of several destinations took. It is retried unless they all agree."""
    kind = type(errors[0]) if len(set(map(type, errors))) == 1 else SendError
    return kind("; ".join(map(str, errors)), retry_after=errors[0].retry_after)
