"""IBM's service on a loopback port, as far as Runtime's unpatched client can tell.

It checks, simulates and bills what it is sent, and misbehaves on request.
"""

import base64
import json
import math
import os
import re
import ssl
import sys
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
from hardware.chips import make_device, most_instructions, sample, shot_seconds, why_not_native
from ibm_quantum_schemas.common import CompressedTensorModel
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

KEY = "made-up-api-key-0123456789"
CRN = "crn:v1:bluemix:public:quantum-computing:us-east:a/test:test::"
DROP, DAMAGE, NONSENSE = "drop the line", "damage a TLS record", "answer with nonsense"


class Clock:
    """Stands in for the ``time`` module of the package's scheduler, so that waiting is instant.

    It starts on 2026-12-10, and lives in a file, so that several processes can share it.
    """

    def __init__(self, path):
        self.path, new = str(path), not os.path.exists(path)
        self._slept = np.memmap(path, float, "w+" if new else "r+", shape=1)

    @property
    def slept(self):
        return float(self._slept[0])

    def time(self):
        return datetime.fromisoformat("2026-12-10T08:00:00Z").timestamp() + self.slept

    def sleep(self, seconds):
        self._slept += seconds

    def spelt(self):
        return f"{datetime.fromtimestamp(self.time(), UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Job:
    id: str
    request: dict
    program: object
    created: float
    fate: dict
    state: dict
    listed: float
    started: str | None = None
    billed: int = 0
    result: str = ""
    ends: float = 0

    @cached_property
    def drawn(self):
        """The circuit's values ``(…, parameters)`` and, if it is twirled, the bits to flip back."""
        (item,) = self.program.items
        if not hasattr(item, "samplex"):
            return {"parameter_values": item.circuit_arguments}
        item.samplex.finalize()
        count, arguments = item.shape[0], item.samplex_arguments
        rows = np.atleast_2d(arguments["parameter_values"])
        draws = [
            item.samplex.sample({"parameter_values": row}, num_randomizations=count, rng=number)
            for number, row in enumerate(rows)
        ]
        return {name: np.stack([draw[name] for draw in draws], 1) for name in draws[0]}

    @property
    def values(self):
        values = self.drawn["parameter_values"]
        return values.reshape(math.prod(values.shape[:-1]), values.shape[-1])

    @property
    def bindings(self):
        return len(self.values)

    @property
    def rows(self):
        """The angles of each binding, which is one row if the job has one tile."""
        return {tuple(row) for row in self.values.round(4).tolist()}

    def view(self):
        request = self.request
        fields = {name: request.get(name) for name in ("backend", "tags", "session_id")}
        return fields | {
            "id": self.id,
            "program": {"id": request["program_id"]},
            "state": self.state,
        }


class Ibm(ThreadingTCPServer):
    """
    Attributes:
        before, after: Called with a request such as ``"POST jobs"``, before and after it is carried
            out. Whatever they return is answered instead: a status, ``DROP``, ``DAMAGE`` or
            ``NONSENSE``. A redirect leads back to the same address.
        fates: How jobs end, by their number from 0, if not by completing.
        listing_seconds: How long a new job takes to be listed.
        holding: Whether jobs stay in the queue.
        slowness: Multiplies the time that a job takes.
        running_seconds: How long a job is seen running before it ends.
        failure_seconds: What a job is billed that fails or is cancelled while it runs.
        sub_job_executions: A job pays its overhead again for each so many executions.
        units: Whether usage is given in ``"seconds"``, in resource units (``"ru"``), or in both.
        seconds_a_unit: The rate between the two.
        allocation: The instance's share of its plan, which is no limit.
        distort: Changes the angles that a job runs, as a faulty device would.
        rng: Draws shots. Without it, outcomes get their exact shares.
    """

    daemon_threads = True

    def __init__(self, clock):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.clock, self.port = clock, self.server_address[1]
        self.devices = {
            "ibm_heron": [make_device("ibm_heron", "cz")],
            "ibm_eagle": [make_device("ibm_eagle", "ecr")],
        }
        self.jobs, self.sessions, self.requests, self.fates = [], [], [], {}
        self.before = self.after = lambda request: None
        self.plan, self.quota, self.offline = ("Open", "free"), 600, set()
        self.instances = [CRN]
        self.key, self.token_seconds, self.revoked = KEY, 3600, False
        self.holding, self.billing, self.slowness, self.listing_seconds = False, True, 1, 0
        self.running_seconds, self.failure_seconds, self.sub_job_executions = 0, 0, 10**7
        self.units, self.seconds_a_unit, self.allocation = {"seconds", "ru"}, 60, None
        self.distort = lambda values: values
        self.rng, self.lock, self.tls = None, threading.Lock(), None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def use_tls(self, folder):
        """Speak TLS from now on, and give the file of the authority that a client must trust."""
        import trustme

        authority, self.tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        authority.cert_pem.write_to_path(folder / "authority.pem")
        return folder / "authority.pem"

    def get_request(self):
        line, address = super().get_request()
        return (self.tls.wrap_socket(line, server_side=True) if self.tls else line), address

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):  # a killed client breaks its line
            super().handle_error(request, address)

    @property
    def environment(self):
        """Runtime's client uses an address unchanged if it has the word "experimental" in it."""
        root = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"
        return {
            "IAM_URL": root,
            "GLOBAL_SEARCH_URL": root,
            "GLOBAL_CATALOG_URL": f"{root}/catalog",
            "QISKIT_IBM_URL": f"{root}/experimental",
            "QISKIT_IBM_TOKEN": KEY,
            "QISKIT_IBM_INSTANCE": CRN,
            "USAGE_DATA_OPT_OUT": "True",
        }

    @property
    def billed(self):
        return sum(job.billed for job in self.jobs)

    def answer(self, verb, path, query, body, authorisation):
        if path == "identity/token":
            return self._token(parse_qs(body.decode())["apikey"][0])
        if self.revoked or not authorisation.startswith("Bearer "):
            return 401, {"errors": [{"message": f"Not accepted: {authorisation} for {KEY}"}]}
        job = next((job for job in self.jobs if job.id in path.split("/")), None)
        match verb, path.split("/"):
            case "POST", ["v3", "resources", "search"]:
                item = {"crn": CRN, "name": "test", "tags": [], "service_plan_unique_id": "plan"}
                item |= {"doc": {"extensions": {"any": 1}}}
                return 200, {"items": [item | {"crn": crn} for crn in self.instances]}
            case "GET", ["catalog", _]:
                title = {"overview_ui": {"en": {"display_name": self.plan[0]}}}
                return 200, title | {"metadata": {"pricing": {"type": self.plan[1]}}}
            case "GET", ["backends"]:
                return 200, {"devices": [{"name": name} for name in self.devices]}
            case "GET", ["backends", name, part] if name in self.devices:
                return 200, self._device(name, part, query.get("updated_before", ["9"])[0])
            case "GET", ["instances", "usage"]:
                return 200, self._usage()
            case "POST", ["sessions"]:
                self.sessions.append(json.loads(body))
                return 200, {"id": f"session{len(self.sessions) - 1}"}
            case "PATCH", ["sessions", name]:
                self.sessions[int(name.removeprefix("session"))] |= json.loads(body)
                return 200, {}
            case "POST", ["jobs"]:
                return self._accept(json.loads(body))
            case "GET", ["jobs"]:
                return 200, self._page(query)
            case "GET", ["jobs", _] if job:
                self.advance(job)
                return 200, job.view()
            case "GET", ["jobs", _, "results"] if job:
                result = job.result
                if job.request.get("private"):
                    job.result = ""
                return 200, result
            case "GET", ["jobs", _, "metrics"] if job:
                return 200, {"usage": self._bill(job), "timestamps": {"running": job.started}}
            case "POST", ["jobs", _, "cancel"] if job:
                if job.state["status"] not in ("Queued", "Running"):
                    return 409, {}
                if job.state["status"] == "Running":
                    job.billed = min(self.failure_seconds, job.request["cost"])
                job.state = {"status": "Cancelled"}
                return 200, {}
        return 404, {"errors": [{"message": f"There is no {path}"}]}

    def _usage(self):
        usage = {"usage_limit_reached": bool(self.quota) and self.billed >= self.quota}
        amounts = {"limit": self.quota, "allocation": self.allocation, "consumed": self.billed}
        for name, seconds in amounts.items():
            for unit in self.units if seconds is not None else ():
                usage[f"usage_{name}_{unit}"] = seconds / {"ru": self.seconds_a_unit}.get(unit, 1)
        return usage

    def _bill(self, job):
        usage = {"status": "complete" if self.billing else "pending"}
        if "seconds" in self.units:
            usage["qpu_charge_time_seconds"] = job.billed
        if "ru" in self.units:
            units = {"value": job.billed / self.seconds_a_unit, "unit": "resource_units"}
            usage |= units | {"details": [units | {"metric": {"id": "qpu", "value": job.billed}}]}
        return usage

    def _page(self, query):
        """Pages are short, so that a client must turn them."""
        tags = set(query.get("tags", []))
        found = [j for j in self.jobs if self.clock.time() >= j.listed]
        found = [j for j in found if tags <= set(j.request["tags"])]
        if query.get("pending") == ["false"]:
            found = [j for j in found if j.state["status"] not in ("Queued", "Running")]
        found = found if query.get("sort") == ["ASC"] else found[::-1]
        start, size = int(query.get("offset", [0])[0]), min(int(query.get("limit", [200])[0]), 3)
        return {"jobs": [j.view() for j in found[start : start + size]], "count": len(found)}

    def _token(self, key):
        if key != self.key or self.revoked:
            return 400, {"errorMessage": "Provided API key could not be found."}
        now = int(time.time())
        parts = {"alg": "HS256"}, {"iat": now, "exp": now + self.token_seconds}, "unsigned"
        spelt = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
        return 200, {"access_token": ".".join(spelt).replace("=", ""), "refresh_token": "none"}

    def _device(self, name, part, before):
        if part == "status":
            online = name not in self.offline
            return {"state": online, "status": "active" if online else "maintenance"}
        if part == "configuration":
            return self.devices[name][-1][0]
        earlier = [each for _, each in self.devices[name] if each["last_update_date"] < before]
        return earlier[-1] if earlier else {}

    def _accept(self, request):
        if sum(self.clock.time() - job.created < 60 for job in self.jobs) >= 5:
            return 429, {"errors": [{"message": "Five jobs a minute"}]}
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[request["params"]["schema_version"]]
        program, _ = converter.decoder(converter.model.model_validate(request["params"]))
        number = len(self.jobs)
        fate = self.fates.get(number, {"status": "Completed"})
        now, queued = self.clock.time(), {"status": "Queued"}
        job = Job(f"job{number}", request, program, now, fate, queued, now + self.listing_seconds)
        (item,) = program.items
        fault = why_not_native(item.circuit, job.values, self.devices[request["backend"]][-1][0])
        if job.bindings * program.shots > 10**7:
            fault = "more than ten million executions"
        if job.bindings * most_instructions(item.circuit) > 26_800_000:
            fault = "too many control instructions for one qubit"
        if len(request.get("tags", [])) > 8 or any(len(t) > 86 for t in request.get("tags", [])):
            fault = "too many tags, or too long a one"
        if fault:
            return 400, {"errors": [{"message": fault}]}
        self.jobs.append(job)
        return 200, {"id": job.id, "backend": request["backend"]}

    def work(self):
        """Run the jobs in the queue, whether or not anybody asks after them."""
        with self.lock:
            for job in self.jobs:
                self.advance(job)

    def advance(self, job):
        now = self.clock.time()
        if job.state["status"] == "Queued" and not self.holding:
            if now > self._end_of_batch(job):
                job.state = {"status": "Failed", "reason": "The batch has expired"}
                return
            job.state, job.started = {"status": "Running"}, self.clock.spelt()
            job.ends = now + self.running_seconds
        if job.state["status"] == "Running" and now >= job.ends:
            self._finish(job)

    def _end_of_batch(self, job):
        """A batch lives from its first job's start: ten minutes if it is free, or eight hours."""
        batch = job.request.get("session_id")
        starts = [j.started for j in self.jobs if j.request.get("session_id") == batch]
        if not batch or not any(starts):
            return math.inf
        first = datetime.fromisoformat(min(filter(None, starts))).timestamp()
        return first + (600 if self.plan[1] == "free" else 8 * 3600)

    def _seconds(self, job):
        """IBM's formula, with the time for a reset and the overheads that bills have shown."""
        configuration = self.devices[job.request["backend"]][-1][0]
        usual = 1e-6 * configuration["default_rep_delay"]
        chosen = job.request["params"]["options"].get("rep_delay")
        circuit = shot_seconds(job.program.items[0].circuit, configuration)
        executions = job.bindings * job.program.shots
        overhead = (2 if usual > 1e-5 else 3) * math.ceil(executions / self.sub_job_executions)
        each = (usual if chosen is None else chosen) + circuit + 8e-6
        return math.ceil(self.slowness * (overhead + executions * each))

    def _finish(self, job):
        seconds, limit = self._seconds(job), job.request.get("cost") or math.inf
        job.state = job.fate
        if job.state["status"] != "Completed":
            job.billed = min(self.failure_seconds, limit)
            return
        job.billed = min(seconds, limit)
        if seconds > limit:
            job.state = {"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305}
            return
        (item,), properties = job.program.items, self.devices[job.request["backend"]][-1][1]
        values, shape = self.distort(job.values), job.drawn["parameter_values"].shape[:-1]
        bits = sample(item.circuit, values, job.program.shots, properties, self.rng)
        arrays = {name: array.reshape(*shape, *array.shape[1:]) for name, array in bits.items()}
        arrays |= {name: flips for name, flips in job.drawn.items() if "flips" in name}
        tensors = {
            name: CompressedTensorModel.from_numpy(array).model_dump(mode="json")
            for name, array in arrays.items()
        }
        sent = job.request["params"]["quantum_program"]
        job.result = json.dumps(
            {name: sent[name] for name in ("passthrough_data", "semantic_role")}
            | {"schema_version": "v2.0", "metadata": {"chunk_timing": []}}
            | {"data": [{"results": tensors, "metadata": {}}]}
        )


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True  # so that lines are reused

    def log_message(self, *arguments):
        pass

    def serve(self):
        ibm, url = self.server, urlsplit(self.path)
        path = url.path.removeprefix("/experimental").strip("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {re.sub(r'job[0-9]+', '*', path)}"
        with ibm.lock:
            ibm.requests.append(request)
            if not (fault := ibm.before(request)):
                credentials = self.headers.get("Authorization", "")
                status, reply = ibm.answer(
                    self.command, path, parse_qs(url.query), body, credentials
                )
                fault = ibm.after(request)
        if fault == DAMAGE:  # the header of a record, and then bytes that no key decrypts
            os.write(self.connection.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
        if fault in (DROP, DAMAGE):
            self.close_connection = True
            return
        if fault == NONSENSE:
            status, reply = 200, {}
        elif fault:
            status, reply = fault, {"errors": [{"message": f"Made to fail, for {KEY}"}]}
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        if 300 <= status < 400:
            self.send_header("Location", self.path)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = serve


def nth(wanted, number, fault, times=1):
    """A hook that answers ``fault`` to the ``number``-th such request, counted from 1."""
    seen = []

    def hook(request):
        seen.extend([request] * (request == wanted))
        if request == wanted and number <= len(seen) < number + times:
            return fault() if callable(fault) else fault
        return None

    return hook
