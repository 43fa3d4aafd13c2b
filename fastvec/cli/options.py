"""Flags and output that several commands share."""

import argparse
import inspect
import json
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any

from fastvec.config import Config

STANDARD_OUTPUT = "/dev/stdout"


def add_flag(
    group: Any, name: str, kind: Callable[[str], Any], help: str, default: Any = None, **extra: Any
) -> None:
    """Add the flag for a Python argument.

    A flag that is not given is absent from the parsed arguments, so that Python's default applies.
    `default` is only shown in the help.
    """
    parsing = {"action": argparse.BooleanOptionalAction} if kind is bool else {"type": kind}
    if default not in (None, ()):
        help += (
            f" (default: {' '.join(map(str, default)) if isinstance(default, tuple) else default})"
        )
    flag = "--" + name.replace("_", "-")
    group.add_argument(flag, default=argparse.SUPPRESS, help=help, **parsing, **extra)


def add_setting_flag(group: Any, config_type: type[Config], name: str, default: Any = None) -> None:
    """Add the flag for one field of a config. The help shows `default` in place of the field's."""
    kind, help, _, choices = config_type.constraints[name]
    extra: dict[str, Any] = {"choices": choices} if choices else {}
    if kind is tuple:
        kind, extra["nargs"] = str, "+"
    add_flag(group, name, kind, help, default or getattr(config_type, name), **extra)


def add_config_flags(
    group: Any, config_type: type[Config], exclude: Collection[str] = (), **defaults: Any
) -> None:
    """Add a flag for each field. `config_type.select_options(vars(arguments))` reads them back.

    `defaults` are shown in the help, for fields whose effective default is not the config's.
    """
    for field in fields(config_type):
        if field.name not in exclude:
            add_setting_flag(group, config_type, field.name, defaults.get(field.name))


def select_arguments(arguments: argparse.Namespace, function: Callable[..., Any]) -> dict[str, Any]:
    """Return the flags that were given and that are optional parameters of `function`."""
    parameters = inspect.signature(function).parameters.values()
    names = {parameter.name for parameter in parameters if parameter.default is not parameter.empty}
    return {name: value for name, value in vars(arguments).items() if name in names}


def resolve_output_path(name: str) -> str:
    """Return the path of an output argument, where "-" is standard output."""
    return STANDARD_OUTPUT if name == "-" else name


def print_json(result: Any) -> None:
    print(json.dumps(result, allow_nan=False))
