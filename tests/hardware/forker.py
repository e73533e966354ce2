"""Imports the package once, then runs each command on standard input in a process of its own.

For each it prints a line with the process ids, and then one with their exit statuses.
"""

import json
import os
import sys

from guard import SocketGuard


def serve():
    guard = SocketGuard()
    guard.install()
    from hardware.server import Clock

    import qiskit_qccnn.scheduler.ibm
    import qiskit_qccnn.workflows  # noqa: F401
    from qiskit_qccnn.cli import main
    from qiskit_qccnn.scheduler import dispatch, tracking

    dispatch.time = tracking.time = Clock()
    for line in sys.stdin:
        order = json.loads(line)
        children = []
        for _ in range(order["copies"]):
            if pid := os.fork():
                children.append(pid)
                continue
            status = 70
            try:
                guard.ports.add(order["port"])
                os.environ.update(order["environment"])
                os.chdir(order["folder"])
                with open(f"{os.getpid()}.json", "w", buffering=1) as sys.stdout:
                    main(order["arguments"])
            except SystemExit as stop:
                status = 71 if guard.refused else stop.code
            finally:
                os._exit(status)
        print(json.dumps(children), flush=True)
        codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children]
        print(json.dumps(codes), flush=True)


if __name__ == "__main__":
    serve()
