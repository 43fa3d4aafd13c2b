"""The base class of configs, and the routing of keyword arguments to them."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self
lazy from difflib import get_close_matches

from fastvec.config.constraints import SETTINGS, SYNONYMS, Setting
from fastvec.errors import UnknownSettingError


@dataclass(frozen=True, kw_only=True)
class Config:
    """A frozen set of settings, each validated by the entry of `constraints` with its name.

    None is valid only where it is the default.
    """

    constraints: ClassVar[Mapping[str, Setting]] = SETTINGS

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                value = self.constraints[field.name].validate(field.name, value)
                object.__setattr__(self, field.name, value)

    @classmethod
    def select_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the items of `options` that are fields of this config."""
        return {field.name: options[field.name] for field in fields(cls) if field.name in options}

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Build a config from the items of `options` that are its fields, ignoring the others."""
        return cls(**cls.select_options(options))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a dictionary that JSON can store."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def split_options(options: Mapping[str, Any], *config_types: type[Config]) -> list[dict[str, Any]]:
    """Return, for each config type, the keywords that were given for it.

    A keyword that was not given is absent, even where its default applies.

    Raises:
        UnknownSettingError: A keyword belongs to none of them.
    """
    known = {field.name for config_type in config_types for field in fields(config_type)}
    for name in options:
        if name not in known:
            similar = find_similar_name(name, known)
            hint = f"; did you mean {similar}?" if similar else ""
            raise UnknownSettingError(f"unknown keyword argument {name!r}{hint}")
    return [config_type.select_options(options) for config_type in config_types]


def find_similar_name(name: str, known: Iterable[str]) -> str | None:
    """Return the known setting that is another tool's `name`, or that is spelled most like it."""
    return next(iter(get_close_matches(SYNONYMS.get(name, name), known, n=1, cutoff=0.7)), None)


def accepts[F: Callable[..., Any]](*config_types: type[Config]) -> Callable[[F], F]:
    """Show the fields of these configs, with defaults, in place of a function's `**options`."""

    def set_signature(function: F) -> F:
        signature = inspect.signature(function, annotation_format=Format.STRING)
        *explicit, _ = signature.parameters.values()
        parameters = {parameter.name: parameter for parameter in explicit}
        for field in (field for config_type in config_types for field in fields(config_type)):
            parameter = inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=field.default,
                annotation=field.type,
            )
            parameters.setdefault(field.name, parameter)
        vars(function)["__signature__"] = signature.replace(parameters=[*parameters.values()])
        return function

    return set_signature
