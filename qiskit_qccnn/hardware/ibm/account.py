"""The login to IBM, and the snapshots of an account's devices."""

import datetime
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import qiskit_ibm_runtime
from qiskit.exceptions import QiskitError
from qiskit.providers.exceptions import QiskitBackendNotFoundError
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.exceptions import IBMInputValueError, IBMNotAuthorizedError
from requests import RequestException

from qiskit_qccnn._checks import InputError
from qiskit_qccnn._files import shipped
from qiskit_qccnn.hardware.ibm.transport import Transport, is_refusal
from qiskit_qccnn.noise.names import fake_name
from qiskit_qccnn.noise.runtime import fake_backends, from_properties
from qiskit_qccnn.noise.snapshot import Snapshot

_ACCOUNTS = "~/.qiskit/qiskit-ibm.json"
_CREDENTIALS = "channel", "token", "url", "proxies", "verify", "private_endpoint"
_SOURCE = "IBM Quantum Platform"
_SAVE = "QiskitRuntimeService.save_account, or set QISKIT_IBM_TOKEN"
_REMEDIES = {
    401: f"IBM no longer accepts your API key. Store a valid one with {_SAVE}, and repeat the "
    f"command.",
    409: "Your IBM quota is used up. Repeat the command when it has been renewed.",
    429: "IBM is getting too many requests from your account. Repeat the command later.",
}


class Refusal(OSError):
    """IBM answered a request with an HTTP ``status`` which says that it did not carry it out."""

    status = 0


class _Runtime(qiskit_ibm_runtime.QiskitRuntimeService):
    """Runtime's service, with ``transport`` under each of its clients from the first request on.

    It has no public setting for its retries, and would wait for ever for the list of devices.
    """

    def __init__(self, transport: Transport, **account: Any) -> None:
        self._transport = transport
        super().__init__(**account)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_active_api_client":
            for prefix in "http://", "https://":
                value._session.mount(prefix, self._transport)
        super().__setattr__(name, value)


class Account:
    """A connection to IBM, whose errors are one sentence and never hold the API key.

    Args:
        name: A saved account. The default is that of the environment, or else the default one.
        instance: The instance to use instead of the account's own.
        login: A ``QiskitRuntimeService`` whose credentials are used instead. It is left as it is.
    """

    def __init__(
        self, name: str | None = None, instance: str | None = None, login: Any = None
    ) -> None:
        self._backends: dict[tuple[str, bool], Any] = {}
        self._instance, self._transport = instance, Transport()
        source = {"name": name, "filename": _ACCOUNTS}
        if login:
            source = {key: getattr(login._account, key) for key in _CREDENTIALS}
        try:
            with warnings.catch_warnings(action="ignore"):
                self.service = _Runtime(self._transport, instance=instance, **source)
        except AccountNotFoundError:
            missing = f"No IBM account is saved as {name!r}" if name else "No IBM account was found"
            raise InputError(
                f"{missing}. Store one with {_SAVE}. Dry runs, fake_* backends and the shipped "
                f"snapshots need none."
            ) from None
        except json.JSONDecodeError:
            raise InputError(f"{_ACCOUNTS} is not valid JSON. Save the account again.") from None
        except (QiskitError, OSError) as error:  # only the kind, because the text may hold the key
            raise ConnectionError(
                f"Could not log in to IBM ({type(error).__name__}). Check the network, and that "
                f"the API key and the instance are valid; store others with {_SAVE}."
            ) from None

    @property
    def instance(self) -> str:
        """The instance in use. Where the account names none, it is that of its device."""
        return self._instance or self.service.active_instance()

    def backend(self, name: str, fractional_gates: bool = False) -> Any:
        """A device of the account, and never another one in its place."""
        if (key := (name, fractional_gates)) not in self._backends:
            with self.calling():
                try:
                    found = self.service.backend(name, use_fractional_gates=fractional_gates)
                except QiskitBackendNotFoundError:
                    self.service.usage()  # the client takes a failed request for an empty list
                    raise InputError(_not_listed(name, self.devices())) from None
                except IBMInputValueError:
                    raise InputError(f"{name} has no fractional gates.") from None
                self._backends[key], self._instance = found, self.service.active_instance()
        return self._backends[key]

    def devices(self) -> str:
        """The names of the account's devices."""
        with self.calling():
            return ", ".join(each.name for each in self.service.backends()) or "none"

    def snapshot(
        self, name: str, date: datetime.datetime | None = None, *, refresh: bool = False
    ) -> Snapshot:
        """A device's calibration, now or as it was on ``date``."""
        backend = self.backend(name)
        with self.calling():
            properties = backend.properties(refresh, date)
        if properties is None:
            when = " for that date" if date else ""
            raise InputError(f"IBM has no calibration of {name}{when}.")
        return from_properties(backend, properties, _SOURCE, [])

    def snapshot_of(self, job: Any) -> Snapshot | None:
        """The calibration under which one of Runtime's jobs ran, unless IBM no longer has it."""
        with self.calling():
            properties = job.properties()
        return from_properties(job.backend(), properties, _SOURCE, []) if properties else None

    def redact(self, text: str) -> str:
        """A text from IBM as one short line, without the API key."""
        hidden = text.replace(self.service.active_account()["token"], "[API key]")
        return " ".join(hidden.split())[:300]

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Turn the client's errors into a ``Refusal``, or a ``ConnectionError`` if in doubt."""
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                yield
            return
        except (QiskitError, RequestException) as error:
            fault = self._translate(error)
        raise fault from None

    def _translate(self, error: Exception) -> OSError:
        status = 401 if isinstance(error, IBMNotAuthorizedError) else -1
        for link in error, error.__context__:
            status = link.status_code if isinstance(link, RequestsApiError) else status
        said = self.redact(getattr(error, "message", str(error)))
        if not is_refusal(status):
            return ConnectionError(f"IBM did not answer properly ({said}). Repeat the command.")
        refusal = Refusal(_REMEDIES.get(status, f"IBM refused a request: {said}"))
        refusal.status = status
        return refusal


def _not_listed(name: str, devices: str) -> str:
    retired = " IBM retired it on 2025-11-03." if name == "ibm_brisbane" else ""
    fake = fake_name(name)
    if any(stem.startswith(f"{name}_") for stem in shipped("calibrations", ".json")):
        retired += f" To simulate its snapshot, use: `backend='torch'` `calibration={name!r}`."
    if fake in fake_backends():
        retired += f" To rehearse its jobs, use: `backend={fake!r}`."
    return f"Your IBM account has no device {name!r}. It has: {devices}.{retired}"


def live_snapshot(name: str, date: datetime.datetime | None = None) -> Snapshot:
    """The calibration of a device in the saved IBM account, now or as it was on ``date``."""
    return Account().snapshot(name, date)
