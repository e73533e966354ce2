"""Gives commands a flag for each declared setting, and prints settings as those flags."""

import ast
import functools
import inspect
import re
import shlex
from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal, get_args, get_origin

from qiskit_qccnn._files import Schema
from qiskit_qccnn._settings import Setting, settings_of
from qiskit_qccnn.cli.options import given, joined, option

Command = Callable[..., None]

_MENTION = re.compile(r"`([a-z_]+)(?:=([^`\n]+))?`")

_FLAG_NAMES: dict[str, str] = {}
"""The flag of each parameter of any command, as ``--size`` or ``--colour/--grey``."""


def with_flags(
    *schemas: type[Schema], only: Collection[str] | None = None
) -> Callable[[Command], Command]:
    """Add flags for the settings of these schemas. The command's ``**`` gets those that are set."""
    settings = [each for each in settings_of(*schemas) if only is None or each.name in only]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_given(**values: Any) -> None:
            flags = {each.name: joined(values.pop(each.name)) for each in settings}
            command(**values, **given(**flags))

        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.kind != each.VAR_KEYWORD]
        parameters += map(_parameter, settings)
        with_given.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_given.__annotations__ = {each.name: each.annotation for each in parameters}
        _FLAG_NAMES.update({each.name: _flag_names(each) for each in settings})
        return with_given

    return decorate


def remember_flags(command: Command) -> None:
    """Let ``as_flags`` know of a command's own parameters too."""
    for name in inspect.signature(command).parameters:
        _FLAG_NAMES.setdefault(name, _dashed(name))


def as_flags(text: str) -> str:
    """A message of the library, with each setting in backticks written as its flag."""
    return _MENTION.sub(_as_flag, text)


def _as_flag(mention: re.Match[str]) -> str:
    name, spelling = mention.groups()
    if name not in _FLAG_NAMES:
        return mention[0]
    flag, _, opposite = _FLAG_NAMES[name].partition("/")
    if spelling in (None, "True"):
        return flag
    if spelling == "False":
        return opposite or mention[0]
    try:
        value = ast.literal_eval(spelling)
    except ValueError, SyntaxError:  # It is a placeholder, such as N.
        return f"{flag} {spelling}"
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"{flag} {shlex.quote(text)}"


def _parameter(setting: Setting) -> inspect.Parameter:
    """A parameter that is ``None`` unless it is given, so that job files and presets can apply."""
    kind, names = _kind(setting), _flag_names(setting)
    help = setting.help.replace("`", "")
    if kind is bool and "/" in names and setting.default:
        flag, opposite = names.split("/")
        help += f" Default: {flag if setting.field.default else opposite}."
    elif kind is not bool and setting.default:
        help += f" Default: {setting.default}."
    declared = option(help, setting.section, names, metavar=setting.flag.metavar)
    annotation = Annotated[kind | None, declared]  # type: ignore[valid-type]
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _kind(setting: Setting) -> type:
    """What the command line reads. A list or a choice stays text, which its schema then reads."""
    kind: Any = setting.field.annotation
    while arguments := get_args(kind):
        if kind == tuple[str, ...]:  # The flag of a list of words may be repeated.
            return list[str]
        if get_origin(kind) in (tuple, Literal):
            return str
        kind = arguments[0]  # Both X | None and Annotated[X, ...] have X first.
    return kind or str


def _flag_names(setting: Setting) -> str:
    flag = _dashed(setting.name)
    if _kind(setting) is bool:
        flag += f"/{_dashed(f'no_{setting.name}')}"
    return setting.flag.names or flag


def _dashed(name: str) -> str:
    return f"--{name.replace('_', '-')}"
