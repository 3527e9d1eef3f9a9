import math

import pytest

from logitkit.tables.table import Reading, open_table


def plain(source):
    """Each column's type and its values as a list, with None where missing."""
    found = {}
    for frame in source:
        for name, column in frame.columns.items():
            if column.type == "label":
                values = [column.levels[code] if code >= 0 else None for code in column.codes]
            else:
                values = [None if math.isnan(v) else v for v in column.values.tolist()]
            kind, so_far = found.setdefault(name, (column.type, []))
            assert kind == column.type
            so_far += values
    return found


@pytest.fixture
def read(tmp_path):
    """Type every column of a table, or of a file with the given bytes."""

    def read(data, types=None, lenient=(), memory_limit=None, distributed=False, **reading):
        if isinstance(data, bytes):
            (tmp_path / "t.csv").write_bytes(data)
            data = tmp_path / "t.csv"
        table = open_table(
            data, reading=Reading(**reading), memory_limit=memory_limit, distributed=distributed
        )
        return plain(table.frames(table.names, types, lenient))

    return read
