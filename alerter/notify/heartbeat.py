"""The ping to a dead-man service, which raises the alarm when the daemon itself is gone."""

from typing import Annotated

from msgspec import Meta

from alerter.settings import Duration, Secret, Settings

_TIMEOUT_S = 10.0


class HeartbeatSettings(Settings, frozen=True, kw_only=True):
    url: Secret
    every: Annotated[Duration, Meta(ge=1)] = Duration(300)

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise ValueError("`url` must start with https:// or http://")


def ping(settings: HeartbeatSettings) -> str | None:
    """Blocks. Returns why it failed, in words that do not hold the URL."""
    import http.client
    import ssl
    import urllib.error
    import urllib.request

    from alerter.sinks.http import certificate_problem

    try:
        with urllib.request.urlopen(settings.url, timeout=_TIMEOUT_S):
            return None
    except urllib.error.HTTPError as error:
        return f"HTTP {error.code}"
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        if isinstance(reason, ssl.SSLCertVerificationError):
            return certificate_problem(reason)
        return getattr(reason, "strerror", None) or type(reason).__name__
