"""A reader for each file, chosen by its first bytes, since names are often wrong or absent."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from logitkit.errors import DataError
from logitkit.feedback import notify
from logitkit.tables.reader import Reader
from logitkit.tables.reading import Reading
from logitkit.tables.stored import NoTableError, Stored

#: The starts of statistical packages' files, by the name that pyreadstat has for each format.
_STATISTICAL = {
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00",
    "sav": rb"\$FL[23]@\(#\)",
    "por": rb"(?s).{40}ASCII SPSS PORT FILE",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}


def reader_for(file: Stored, reading: Reading) -> Reader:
    with file.open() as stream:
        start = stream.read(64)
    if start.startswith(b"PAR1") and not start[4:8].isalnum() and start[4:5] not in b",;\t":
        from logitkit.tables.parquet import ParquetReader

        return ParquetReader(file.unpacked())
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from logitkit.tables.workbook import WorkbookReader

        return WorkbookReader(file.unpacked(), reading)
    for form, magic in _STATISTICAL.items():
        if re.match(magic, start):
            from logitkit.tables.statistical import StatisticalReader

            return StatisticalReader(file.unpacked(), form, reading)
    from logitkit.tables.delimited import DelimitedReader

    return DelimitedReader(file, reading)


def open_readers(files: Sequence[Stored], reading: Reading) -> list[Reader]:
    """Readers of the files that hold tables. Any other is named in a notice or an error."""
    opened, passed_over = [], []
    for file in files:
        if len(files) > 1 and _is_empty(file):
            continue
        try:
            reader = reader_for(file, reading)
        except NoTableError:
            if not file.incidental or len(files) == 1:
                raise
            passed_over.append(file.name)
            continue
        opened.append(reader)
        if reader.plainly_a_table and reader.headerless:
            reading = replace(reading, header=False)  # parts of one table are written alike
    uses = Counter(name for reader in opened for name in reader.header.names)
    tables = []
    for reader in opened:
        # Uneven or one-column text is still no prose if another file has one of its columns.
        alone = len(opened) > 1 and all(uses[name] == 1 for name in reader.header.names)
        if reader.file.incidental and alone and not reader.plainly_a_table:
            passed_over.append(reader.file.name)
        else:
            tables.append(reader)
    listed = ", ".join(passed_over[:5]) + (", ..." if len(passed_over) > 5 else "")
    if not tables:
        raise DataError(f"There is no table in the files given: {listed or 'all are empty'}.")
    if passed_over:
        notify(f"Left out, for holding no table: {listed}.")
    return tables


def _is_empty(file: Stored) -> bool:
    with file.open() as stream:
        return not stream.read(1)
