"""A runtime's options."""

from __future__ import annotations

import datetime
import numbers
import os
from collections.abc import Sequence
from typing import Union

from weft import _core

Setting = Union[str, int, float, bool, datetime.timedelta, "os.PathLike[str]", Sequence[str]]

_TIME_KEYS = ("_timeout", "_period", "_threshold", "spin")
_LONGEST_SECONDS = 1e9  # What infinity stands for.
_TABLES = ("certificate", "domain", "rdma")


def _key_for(name: str) -> str:
    table, _, rest = name.partition("_")
    return f"{table}.{rest}" if table in _TABLES else name


def _text_for(key: str, value: Setting) -> str | bytes:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, (int, float, numbers.Real)) and key.endswith(_TIME_KEYS):
        return f"{min(float(value), _LONGEST_SECONDS) * 1e6:.0f}us"
    if isinstance(value, (str, os.PathLike)):
        return os.fsencode(value)
    if isinstance(value, (list, tuple)):
        return ",".join(map(str, value))
    if value is None or isinstance(value, bytes):
        raise TypeError(f"{key} must be text, a number or a list, not {type(value).__name__}")
    return str(value)


class Config:
    """Options for a runtime, from several sources. Each overrides those before it.

    >>> config = Config(shards=2).read_file("weft.toml").read_environment()

    The keys are those of weft's configuration file, with `_` for a dot. A time is a number of
    seconds or text such as "500ms", and a size a number of bytes or text such as "64MiB".
    A mistake raises `InvalidArgument`, and changes nothing.
    """

    def __init__(self, **options: Setting) -> None:
        self._native = _core.Config()
        self.update(**options)

    def update(self, **options: Setting) -> Config:
        """Sets some options, and gives this object."""
        self._native = self._with(options)
        return self

    def read_file(self, path: str | os.PathLike[str]) -> Config:
        """Reads a TOML file, and gives this object."""
        self._native.read_file(os.fsencode(path))
        return self

    def read_environment(self) -> Config:
        """Reads the variables that begin with `WEFT_CFG_`, and gives this object."""
        self._native.read_environment()
        return self

    def _with(self, options: dict[str, Setting]) -> _core.Config:
        changed = self._native.copy()
        for name, value in options.items():
            key = _key_for(name)
            changed.set(key, _text_for(key, value))
        return changed
