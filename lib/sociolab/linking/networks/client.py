"""The JSON client of every service: timeouts, retries, rate limits, bearer tokens and a disk cache."""

import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
lazy from email.utils import parsedate_to_datetime

lazy import cachelib
lazy import requests
lazy import tenacity

lazy from sociolab._files import get_cache_directory
lazy from sociolab.export import escape_control_characters

TIMEOUT_SECONDS = 10.0  # To connect, and between bytes of the response.
MAX_ATTEMPTS = 4
MAX_CONSECUTIVE_FAILURES = 3  # After this many failed requests, none is sent for COOLDOWN_SECONDS.
COOLDOWN_SECONDS = 60
MAX_WAIT_SECONDS = 60  # A rate limit that resets later raises ServiceError.
CACHE_TTL_SECONDS = 24 * 3600
MAX_CACHE_ENTRIES = 5000
_MAX_ERROR_LENGTH = 200
_MIN_EPOCH_SECONDS = 10**9  # A smaller number in a rate-limit header is a delay.
_RATE_LIMIT_PREFIXES = ("x-rate-limit-", "x-ratelimit-", "ratelimit-")  # X, Mastodon, Bluesky


class ServiceError(OSError):
    """A request failed, or its response is unusable.

    Parameters
    ----------
    message : str
        The cause. Control characters are escaped.
    status : int, optional
        The HTTP status, if there was a response.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(escape_control_characters(message))
        self.status = status


class _TransientServiceError(ServiceError):
    """Retryable error: connection failure, rate limit or HTTP 5xx."""


class _BearerToken:
    """A ``requests`` authenticator for the token in an environment variable. Its repr omits the token."""

    def __init__(self, variable: str, url: str) -> None:
        self._secret = os.environ.get(variable, "").strip()
        if not self._secret:
            raise ValueError(f"This network needs an access token: set the environment variable {variable}.")
        if not re.fullmatch(r"[!-~]+", self._secret):
            raise ValueError(f"{variable} contains a space, a control character or a non-ASCII character.")
        if urlsplit(url).scheme != "https" and not is_loopback(url):
            raise ValueError(f"{variable} is sent only over https or to localhost; change the base URL.")

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._secret}"
        return request

    def redact(self, text: str) -> str:
        """Remove the token from ``text``. Facebook repeats it in pagination links and error messages."""
        for form in (self._secret, quote(self._secret, safe="")):
            text = text.replace(form, "[token]")
        return re.sub(r"access_token=[^&\s]+", "access_token=[token]", text)


class Client:
    """Base class for a service's JSON API.

    Parameters
    ----------
    base_url : str, optional
        The root of the API; a bare host means https. The default is the environment variable
        ``SOCIOLAB_<NAME>_URL``, or else ``default_url``.
    refresh : bool, default=False
        Whether to ignore cached responses.

    Attributes
    ----------
    name : str
        The service's name in messages.
    default_url : str
        The root of the public API.
    token_variable : str or None
        The environment variable that holds the bearer token, if the service needs one.
    """

    name: str
    default_url: str
    token_variable: str | None = None

    def __init__(self, base_url: str | None = None, *, refresh: bool = False) -> None:
        url = base_url or os.environ.get(f"SOCIOLAB_{self.name.upper()}_URL") or self.default_url
        self.base_url = (url if "://" in url else f"https://{url}").rstrip("/")
        if not re.fullmatch(r"https?://[^/?#@\s]+(/[^?#\s]*)?", self.base_url):
            raise ValueError(f"{self.name}'s base URL must look like {self.default_url}.")
        self.refresh = refresh
        self._token = _BearerToken(self.token_variable, self.base_url) if self.token_variable else None
        self._reset_times: dict[str, float] = {}  # By endpoint, because X limits each one separately.
        self._failure_count = 0
        self._cooldown_end = 0.0
        self._cooldown_message = ""
        cache_directory = get_cache_directory() / "http"
        self._cache = cachelib.FileSystemCache(str(cache_directory), MAX_CACHE_ENTRIES, CACHE_TTL_SECONDS)
        self._session = requests.Session()
        self._session.auth = self._token
        self._session.trust_env = not is_loopback(self.base_url)  # Never reach localhost through a proxy.
        self._session.headers["User-Agent"] = "sociolab"

    def check_quota(self, response: requests.Response, body: Any) -> None:
        """Call `start_cooldown` if ``response``, with its JSON ``body``, forbids retries on any endpoint."""

    def start_cooldown(self, message: str, seconds: float = COOLDOWN_SECONDS) -> None:
        """Make every uncached request fail with ``message`` for ``seconds``."""
        self._cooldown_message = message
        self._cooldown_end = time.time() + seconds

    def fetch_json[T](
        self, endpoint: str, params: Mapping[str, Any], parse: Callable[[Any], T], resource_id: str = ""
    ) -> T:
        """Send a GET request, or read its response from the cache, and return ``parse(body)``.

        Parameters
        ----------
        endpoint : str
            The path below ``base_url``.
        params : mapping
            The query parameters.
        parse : callable
            Converts the JSON body, from which the token is redacted. If it raises, nothing is cached.
        resource_id : str, optional
            Replaces ``{}`` in ``endpoint``, percent-encoded.
        """
        url = self.base_url + endpoint.format(quote(resource_id, safe=""))
        if params:
            url += f"?{urlencode(params, doseq=True)}"
        if not self.refresh and (body := self._cache.get(url)) is not None:
            return parse(body)
        body = self._request_with_retries(endpoint, url)
        result = parse(body)
        self._cache.set(url, body)
        return result

    def _request_with_retries(self, endpoint: str, url: str) -> Any:
        if time.time() < self._cooldown_end:
            raise ServiceError(self._cooldown_message)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TransientServiceError),
            stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
            wait=tenacity.wait_exponential(),
            reraise=True,
        )
        try:
            body = retrying(self._request_once, endpoint, url)
        except _TransientServiceError as error:
            self._failure_count += 1
            if self._failure_count >= MAX_CONSECUTIVE_FAILURES:
                self.start_cooldown(f"Skipped {self.name} after {self._failure_count} consecutive failures.")
            raise ServiceError(f"{error} Tried {MAX_ATTEMPTS} times.", error.status) from None
        self._failure_count = 0
        return body

    def _request_once(self, endpoint: str, url: str) -> Any:
        self._wait_for_reset(endpoint)
        try:
            # A redirect could carry a token into another host's URL, and from there into logs.
            response = self._session.get(url, timeout=TIMEOUT_SECONDS, allow_redirects=self._token is None)
        except requests.RequestException as error:
            message = f"{self.name} did not respond at {urlsplit(url).hostname} ({type(error).__name__})."
            raise _TransientServiceError(message) from None
        status = response.status_code
        try:
            body = _sanitize_json(response.json(), self._token)
        except ValueError:
            body = None
        self._reset_times[endpoint] = _get_reset_time(response.headers, is_limited=status == 429)
        if status < 300 and body is not None:
            return body
        self.check_quota(response, body)
        if time.time() < self._cooldown_end:
            raise ServiceError(self._cooldown_message, status)
        reason = _extract_error_message(_sanitize_json(response.text, self._token) if body is None else body)
        message = f"{self.name} returned HTTP {status}: {reason or response.reason}."
        if self._token and (status == 401 or get_text(body, "error", "type") == "OAuthException"):
            message += f" Check {self.token_variable}."
        error_class = _TransientServiceError if status == 429 or status >= 500 else ServiceError
        raise error_class(message, status)

    def _wait_for_reset(self, endpoint: str) -> None:
        seconds = self._reset_times.get(endpoint, 0) - time.time()
        if seconds > MAX_WAIT_SECONDS:
            minutes = round(seconds / 60)
            raise ServiceError(f"{self.name}'s rate limit is reached; try again in {minutes} min.", 429)
        if seconds > 0:
            time.sleep(seconds)


def is_loopback(url: str) -> bool:
    """Return whether the host of ``url`` is this machine."""
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def get_value(body: Any, *keys: str) -> Any:
    """Return the JSON value at the path ``keys``, or None if it is missing."""
    for key in keys:
        body = body.get(key) if isinstance(body, dict) else None
    return body


def get_text(body: Any, *keys: str) -> str:
    """Return the string at the path ``keys``, or an empty string."""
    value = get_value(body, *keys)
    return value if isinstance(value, str) else ""


def get_objects(body: Any, *keys: str) -> list[dict[str, Any]]:
    """Return the objects of the array at ``keys``. A missing array means a wrong server, not zero results."""
    array = get_value(body, *keys)
    if not isinstance(array, list):
        array_name = keys[-1] if keys else "results"
        raise ServiceError(f"The response has no list of {array_name}; check the base URL.")
    return [element for element in array if isinstance(element, dict)]


def _sanitize_json(value: Any, token: _BearerToken | None) -> Any:
    """Remove the token and unpaired surrogates, which UTF-8 cannot encode, from every string."""
    if isinstance(value, dict):
        return {key: _sanitize_json(item, token) for key, item in value.items()}
    if isinstance(value, list):
        return [_sanitize_json(item, token) for item in value]
    if isinstance(value, str):
        redacted = token.redact(value) if token else value
        return redacted.encode(errors="ignore").decode()
    return value


def _extract_error_message(body: Any) -> str:
    """Return the start of the message in a JSON ``body``, or of ``body`` itself if it is plain text."""
    for path in (["error", "message"], ["detail"], ["message"], ["error"], ["title"], []):
        if message := get_text(body, *path):
            return " ".join(message.split())[:_MAX_ERROR_LENGTH].rstrip(".")
    return ""


def _get_reset_time(headers: Mapping[str, str], is_limited: bool) -> float:
    """Return the epoch time before which ``headers`` allow no further request, or 0."""
    values = [headers.get("retry-after", "")]
    for prefix in _RATE_LIMIT_PREFIXES:
        if is_limited or headers.get(f"{prefix}remaining") == "0":
            values.append(headers.get(f"{prefix}reset", ""))
    return max(map(_parse_time, values))


def _parse_time(value: str) -> float:
    """Convert a delay, epoch seconds, an ISO 8601 time or an HTTP date to epoch seconds, and else to 0."""
    with suppress(ValueError):
        seconds = int(value)
        return seconds if seconds > _MIN_EPOCH_SECONDS else time.time() + seconds
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError):
            return parse(value).timestamp()
    return 0
