"""The ``jobs`` command."""

import datetime
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qiskit_qccnn import workflows
from qiskit_qccnn._checks import InputError, check_name
from qiskit_qccnn._text import counted, in_columns
from qiskit_qccnn.cli.flags import with_flags
from qiskit_qccnn.cli.options import Json, option
from qiskit_qccnn.hardware.settings import Spending

if TYPE_CHECKING:
    from qiskit_qccnn.hardware.journal.store import Entry, Journal

_ACTIONS = "list", "show", "cancel", "repair"
_COLUMNS = "job_id run device created state rows estimate time_limit billed".split()
_INTERNAL = "turn", "opening", "replaces"


@with_flags(Spending, only={"journal", "account"})
def jobs(
    action: Annotated[str, typer.Argument(help="list, show, cancel or repair.")] = "list",
    names: Annotated[
        list[str] | None, typer.Argument(help="Jobs by id or tag, or all of a run by its name.")
    ] = None,
    offline: Annotated[
        bool, option("Read the journal without asking IBM.", None, "--offline")
    ] = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """List, show or cancel the jobs sent to IBM, or repair their journal.

    Results that are ready are stored on the way.
    """
    journal, account = flags.get("journal"), flags.get("account")
    if check_name("action", action, _ACTIONS) == "repair":
        if names:
            raise InputError("repair takes no names. Give the journal's file as --journal.")
        _repair(journal, as_json)
        return
    if action != "list" and not names:
        raise InputError(f"Name the jobs or the run to {action}. 'qiskit-qccnn jobs' lists them.")
    if action == "cancel" and offline:
        raise InputError("Jobs cannot be cancelled offline.")
    from qiskit_qccnn.hardware.journal.store import Journal

    if action == "cancel":
        entries = workflows.cancel_jobs(names or [], journal, account=account)
    else:
        entries = workflows.list_jobs(names, journal, account=account, refresh=not offline)
    store = Journal(journal)
    records = [_record(entry, store) for entry in entries]
    if as_json:
        print(json.dumps({"jobs": records}))
    elif action == "show":
        blocks = ("\n".join(f"{k:13}{_text(v)}" for k, v in each.items()) for each in records)
        print("\n\n".join(blocks))
    else:
        print(_table(records) if records else f"No jobs in {store.path}.")


def _repair(journal: Path | None, as_json: bool) -> None:
    from qiskit_qccnn.workflows.jobs import repair_journal

    repair = repair_journal(journal)
    if as_json:
        print(json.dumps(repair._asdict(), default=str))
    elif not repair.original:
        print(f"The journal is sound, with {counted(repair.kept, 'job')}. Nothing was changed.")
    else:
        print(
            f"The journal now has {counted(repair.kept, 'job')}, of which {repair.to_fetch} will "
            f"be fetched from IBM again, at no cost. Any other job is lost, and its rows cost "
            f"again. The damaged file is kept as {repair.original}."
        )


def _record(entry: Entry, journal: Journal) -> dict[str, Any]:
    fields = {name: value for name, value in entry._asdict().items() if name not in _INTERNAL}
    for name in "created", "measured":
        if fields[name] is not None:
            moment = datetime.datetime.fromtimestamp(fields[name]).astimezone()
            fields[name] = moment.isoformat(timespec="seconds")
    for name in "calibration", "ran_under":
        if fields[name] is not None:
            fields[name] = journal.snapshot(fields[name]).name
    return fields | {"tiles": [list(place.qubits) for place in journal.placements(entry)]}


def _table(records: list[dict[str, Any]]) -> str:
    titles = [name.replace("_", " ").capitalize() for name in _COLUMNS]
    rows = [titles, *([_text(record[name]) for name in _COLUMNS] for record in records)]
    return in_columns(rows, [False] * len(titles))


def _text(value: object) -> str:
    return "-" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
