"""The HTTP connection under IBM Runtime's client, which sends no POST twice.

Left alone, the client repeats a POST after a server error, urllib3 after a damaged TLS record, and
requests after a redirect. IBM takes each copy for a new job, and bills it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from requests import PreparedRequest, RequestException, Response
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import ConnectTimeoutError

_CONNECT_SECONDS, _READ_SECONDS = 10, 300


def is_refusal(status: int) -> bool:
    """Whether an HTTP status says that the request was not carried out.

    408 and 499 say only that somebody stopped waiting.
    """
    return 400 <= status < 500 and status not in (408, 499)


@dataclass
class Post:
    """What became of the one POST that a block may make.

    Attributes:
        announce: Called just before its first byte leaves.
        begun: Whether it was attempted.
        may_have_effect: Whether IBM may have carried it out.
    """

    announce: Callable[[], object]
    begun: bool = False
    may_have_effect: bool = False


class Transport(HTTPAdapter):
    """Repeats only requests that are harmless to repeat, and never waits for ever.

    Attributes:
        faults: How many requests failed for a reason that may pass. The client hides some of them.
    """

    # These are the class's, because a copy of an adapter keeps none of a subclass's attributes.
    faults = 0
    _post: Post | None = None

    def __init__(self) -> None:
        # urllib3 spares a POST after a lost answer or a bad status, but not after the errors that
        # it calls "other", such as those of TLS.
        retry = Retry(3, other=0, backoff_factor=0.1, status_forcelist=(502, 503, 504))
        super().__init__(max_retries=retry)

    @contextmanager
    def one_post(self, announce: Callable[[], object] = lambda: None) -> Iterator[Post]:
        """Let one POST through in the block, and refuse any more, whichever layer makes them."""
        self._post = Post(announce)
        try:
            yield self._post
        finally:
            self._post = None

    def send(self, request: PreparedRequest, **options: Any) -> Response:  # type: ignore[override]
        options["timeout"] = _CONNECT_SECONDS, _READ_SECONDS
        post = self._post if request.method == "POST" else None
        if post is None:
            return self._send(request, options)
        if post.begun:
            raise RequestException("It asked for the request again, which could make a second job")
        post.announce()
        post.begun = post.may_have_effect = True
        try:
            response = self._send(request, options)
        except RequestException as error:
            post.may_have_effect = not _never_connected(error)
            raise
        post.may_have_effect = not is_refusal(response.status_code)
        return response

    def _send(self, request: PreparedRequest, options: dict[str, Any]) -> Response:
        try:
            response = super().send(request, **options)
        except RequestException:
            self.faults += 1
            raise
        if response.status_code >= 400 and response.status_code not in (403, 404):
            self.faults += 1
        return response


def _never_connected(error: RequestException) -> bool:
    cause = getattr(error.args[0], "reason", None) if error.args else None
    return isinstance(cause, ConnectTimeoutError)  # urllib3's class for every failure to connect
