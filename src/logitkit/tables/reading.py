"""The user's say in how a table is read: ways to settle an ambiguous file."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass

from logitkit.errors import OptionError
from logitkit.tables.values import clean


@dataclass(frozen=True)
class Reading:
    """Whatever is left as None is worked out from the file."""

    #: Any of Python's codecs. UTF-8, cp1252 and UTF-16 with a byte-order mark need no mention.
    encoding: str | None = None
    #: One character, "tab", or "space" for any run of spaces and tabs.
    separator: str | None = None
    #: "." or ",".
    decimal: str | None = None
    #: "dmy" or "mdy".
    date_order: str | None = None
    #: A workbook sheet's name, or its number from 1.
    sheet: str | int | None = None
    #: Marks for a missing value besides the usual ones, such as "unknown" or "-999".
    missing: Sequence[str] = ()
    #: Whether the file has a row of names. Without one, its columns are x0, x1, ...
    header: bool | None = None
    #: "keep" makes different levels of labels that differ only in case.
    case: str | None = None

    def __post_init__(self) -> None:
        marks = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        object.__setattr__(self, "missing", tuple(clean(str(mark)) for mark in marks or ()))
        if named := {"tab": "\t", "\\t": "\t", "space": " "}.get(str(self.separator)):
            object.__setattr__(self, "separator", named)
        if self.separator is not None and not re.fullmatch(r"[\x01\t !#-~]", str(self.separator)):
            raise OptionError(
                f"separator must be one character, 'tab' or 'space', not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise OptionError(f"date_order must be 'dmy' or 'mdy', not {self.date_order!r}.")
        if not isinstance(self.header, bool | None):
            raise OptionError(f"header must be True or False, not {self.header!r}.")
        if self.case not in (None, "keep"):
            raise OptionError(f"case must be 'keep' or None, not {self.case!r}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise OptionError(f"There is no text encoding {self.encoding!r}.") from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)


@dataclass(frozen=True)
class Conventions:
    """What a table's cells mean. A model keeps these, so that they mean the same at scoring."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    case: str | None = None


def option(name: str, value: str | bool) -> str:
    """How to pass a reading option, for messages."""
    if isinstance(value, bool):
        flag = name if value else f"no-{name}"
    else:
        flag = f"{name.replace('_', '-')} {value if value.isalnum() else repr(value)}"
    return f"Reading({name}={value!r}), or --{flag} on the command line"
