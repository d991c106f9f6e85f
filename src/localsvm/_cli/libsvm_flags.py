"""Parses arguments as LIBSVM does: flags, each with one value except `-q`, then file names."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from localsvm._cli.console import EXIT_FAILURE, UsageError, announce_compilation, run
from localsvm._messages import quote

Flags = dict[str, Any]


def run_like_libsvm(
    command: Callable[[list[str]], None], usage: str, arguments: Sequence[str] | None
) -> int:
    """Run `command` on the arguments, or print `usage` without any; return the exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words in ([], ["--help"], ["-h"]):
        print(usage)
        return 0 if words else EXIT_FAILURE

    def announced() -> None:
        if "-q" in words:
            command(words)
            return
        with announce_compilation():
            command(words)

    return run(announced)


def parse_flags(
    words: Sequence[str], readers: Mapping[str, Callable[[str], Any]]
) -> tuple[Flags, list[str]]:
    """Return the value of each flag, and the file names.

    `readers` has the function that parses each flag's value; that of `-w` serves `-w1` and `-w-1`.
    Those may be repeated, so `-w` gets a list of pairs, each a flag and its value.
    """
    flags: Flags = {}
    rest = list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        flag = rest.pop(0)
        if flag == "-q":
            flags[flag] = True
            continue
        read = readers.get("-w" if flag.startswith("-w") else flag)
        if read is None:
            raise UsageError(f"unknown option {flag}; run without arguments for the list")
        if not rest:
            raise UsageError(f"{flag} needs a value")
        text = rest.pop(0)
        try:
            value = read(text)
        except ValueError:
            raise UsageError(f"{flag} takes {read.__doc__}, not {quote(text)}") from None
        if flag.startswith("-w"):
            flags.setdefault("-w", []).append((flag, value))
        else:
            flags[flag] = value
    if late := [word for word in rest if word.startswith("-") and word != "-"]:
        raise UsageError(f"{late[0]} must come before the file names")
    return flags, rest


# A reader parses one flag's value or raises `ValueError`. Its docstring goes into the error
# message, as in "-c takes a number above 0".


def number(text: str) -> float:
    """a number"""
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def positive(text: str) -> float:
    """a number above 0"""
    if (value := number(text)) <= 0:
        raise ValueError(text)
    return value


def whole(text: str) -> int:
    """a whole number"""
    if not (value := number(text)).is_integer():
        raise ValueError(text)
    return int(value)


def switch(text: str) -> bool:
    """0 or 1"""
    return bool(["0", "1"].index(text))


def grid(read: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    """Return a reader of several values between colons, as in "1:4:16"."""

    def read_all(text: str) -> list[Any]:
        return [read(part) for part in text.split(":")]

    read_all.__doc__ = f"values between colons, each {read.__doc__}"
    return read_all
