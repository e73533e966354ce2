"""Imports the package once, then runs each command on standard input in a process of its own.

For each it prints a line with the process ids, and then one with their exit statuses.
"""

import gc
import itertools
import json
import os
import signal
import sqlite3
import sys
import traceback

from guard import SocketGuard


def die_at(number):
    """Kill this process just before its ``number``-th change to a database."""
    connect, changes = sqlite3.connect, itertools.count(1)

    def watch(statement):
        if statement.startswith(("INSERT", "UPDATE", "DELETE")) and next(changes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    def watched(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(watch)
        return database

    sqlite3.connect = watched


def serve():
    guard = SocketGuard()
    guard.install()
    from hardware.server import Clock

    import qiskit_qccnn.hardware.ibm.service
    import qiskit_qccnn.report.figures
    import qiskit_qccnn.report.hardware
    import qiskit_qccnn.workflows.prediction
    import qiskit_qccnn.workflows.training
    from qiskit_qccnn.cli import main
    from qiskit_qccnn.hardware import dispatch, tracking

    qiskit_qccnn.report.figures.save_figure = lambda *_: None  # it takes longer than all else
    gc.freeze()  # Otherwise each command's first collection would copy all of this memory.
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
                dispatch.time = tracking.time = Clock(order["clock"])
                if order["die_at"]:
                    die_at(order["die_at"])
                sys.stdout = open(f"{os.getpid()}.json", "w", buffering=1)  # noqa: SIM115
                sys.stderr = open(f"{os.getpid()}.err", "w", buffering=1)  # noqa: SIM115
                main(order["arguments"])
            except SystemExit as stop:
                status = 71 if guard.refused else stop.code
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        print(json.dumps(children), flush=True)
        codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children]
        print(json.dumps(codes), flush=True)


if __name__ == "__main__":
    serve()
