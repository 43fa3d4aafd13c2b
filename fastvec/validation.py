"""Validators. Each returns a plain Python value, or raises a `SettingError` that names it."""

import codecs
import math
import os
import re
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastvec.errors import SettingError

MAX_DIM = 65_536
MAX_WINDOW = 100_000
MAX_THREADS = 4096
MAX_WORDS = 2**30

_SIZE_PREFIXES = ("", "k", "m", "g", "t")


def check_int(name: str, value: Any, low: int = 1, high: int = 2**63 - 1) -> int:
    """Return `value` if it is an integer from `low` to `high`."""
    if type(value) is int and low <= value <= high:  # the check for Integral is slow
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise SettingError(name, f"must be an integer of at least {low}, not {value!r}")
    if int(value) > high:
        raise SettingError(name, f"must be at most {high:,}, not {value!r}")
    return int(value)


def check_seed(value: Any) -> int:
    """Return `value` if it can seed NumPy's generators."""
    return check_int("seed", value, 0, 2**128)


def check_float(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` if it is a finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise SettingError(name, f"must be a finite number, not {value!r}")
    if float(value) < low:
        raise SettingError(name, f"must be at least {low:g}, not {value!r}")
    if float(value) > high:
        raise SettingError(name, f"must be at most {high:g}, not {value!r}")
    return float(value)


def check_positive(name: str, value: Any) -> float:
    """Return `value` if it is a finite number above zero."""
    if check_float(name, value) <= 0:
        raise SettingError(name, f"must be above 0, not {value!r}")
    return float(value)


def check_bool(name: str, value: Any) -> bool:
    """Return `value` if it is a boolean, 0 or 1. A string such as "no" is rejected."""
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise SettingError(name, f"must be True or False, not {value!r}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise SettingError(name, f"must be one of {', '.join(choices)}, not {value!r}")
    return value


def check_str(name: str, value: Any) -> str:
    """Return `value` if it is a string."""
    if not isinstance(value, str):
        raise SettingError(name, f"must be a string, not {value!r:.60}")
    return str(value)


def check_strings(name: str, values: Any) -> tuple[str, ...]:
    """Return the distinct items of a collection of strings, sorted."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise SettingError(name, f"must be a collection of strings, not {values!r:.60}")
    return tuple(sorted({check_str(f"each item of {name}", value) for value in values}))


def check_encoding(name: str, value: Any) -> str:
    """Return the standard name of a text encoding."""
    try:
        "a".encode(value)
    except LookupError, TypeError:
        raise SettingError(name, f"must be a text encoding, not {value!r}") from None
    return codecs.lookup(value).name.removesuffix("-sig")


def check_error_handler(name: str, value: Any) -> str:
    """Return `value` if `bytes.decode` accepts it as `errors`."""
    try:
        codecs.lookup_error(value)
    except LookupError, TypeError:
        raise SettingError(name, f"must be strict, replace or ignore, not {value!r}") from None
    return value


def check_size(name: str, value: Any) -> int:
    """Return a number of bytes from an integer or from a string such as "500MB" or "4GiB"."""
    if isinstance(value, str):
        match = re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(i?)b?", value.strip().lower())
        if not match:
            raise SettingError(name, f"must be a size such as 500MB or 4GB, not {value!r}")
        unit = (1024 if match[3] else 1000) ** _SIZE_PREFIXES.index(match[2])
        value = int(float(match[1]) * unit)
    return check_int(name, value)


def check_directory(name: str, value: Any) -> str:
    """Return the expanded path of an existing directory."""
    if not isinstance(value, str | os.PathLike) or not os.path.isdir(os.path.expanduser(value)):
        raise SettingError(name, f"must be an existing directory, not {str(value)!r}")
    return os.path.expanduser(value)
