"""Stata, SPSS and SAS files, through pyreadstat. The columns in use are read whole."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from logitkit.errors import DataError, LogitkitError
from logitkit.feedback import notify
from logitkit.tables.header import Header
from logitkit.tables.marks import is_marked
from logitkit.tables.reader import Batch, WholeReader
from logitkit.tables.reading import Reading, option
from logitkit.tables.stored import Stored
from logitkit.tables.values import spell


class StatisticalReader(WholeReader):
    def __init__(self, file: Stored, form: str, reading: Reading) -> None:
        self.file, self._form = file, form
        self._marks = tuple(reading.missing)
        self._options = {"encoding": reading.encoding} if form != "por" else {}
        about = self._read(metadataonly=True)[1]
        self.header = Header(about.column_names, file.name)
        self.about_rows = about.number_rows or 0

    def _read(self, **options: Any) -> tuple[Any, Any]:
        """The rows and their description. Values that are declared missing come as NaN."""
        try:
            import pyreadstat
        except ImportError:
            raise LogitkitError(
                f"{self.file.name} is a Stata, SPSS or SAS file, which needs pyreadstat: "
                "pip install 'logitkit[readstat]'."
            ) from None
        read = getattr(pyreadstat, f"read_{self._form}")
        with self.file.open() as stream:
            try:
                rows, about = read(stream, **self._options, **options)
            except Exception as error:  # damaged bytes surface as errors of many kinds
                raise DataError(
                    f"{self.file.name} is truncated or damaged ({str(error)[:100]!a}), or needs "
                    f"its encoding named: for example {option('encoding', 'cp1252')}."
                ) from error
        return rows, about

    def parse(self, chunk: None, places: Sequence[int], keep_empty: bool) -> Batch:
        names = [self.header.written[place] for place in places]
        rows, about = self._read(usecols=names or self.header.written[:1])
        self.about_rows = len(rows)
        return Batch(len(rows), [_column(name, rows[name], about, self._marks) for name in names])


def _column(name: str, series: Any, about: Any, marks: tuple[str, ...]) -> Any:
    """An Arrow array, of categories in the order of their codes if value labels name those."""
    values = pa.array(series, from_pandas=True)
    if about.readstat_variable_types[name] == "float" and values.type == pa.float64():
        values = values.cast(pa.float32())
    if not (labels := about.variable_value_labels.get(name)):
        return values
    codes = sorted(code for code in series.dropna().unique().tolist() if code != "")
    labelled = [code for code in codes if code in labels]
    if len(labelled) <= len(codes) / 2:
        unmarked = [code for code in labelled if not is_marked(code, marks)]
        if unmarked and not isinstance(code := unmarked[-1], str):
            notify(
                f"Column {name!r} has labels for few of its values, such as {labels[code]!r} for "
                f"{spell(code)}, so it is read as numbers. If that one marks a missing value, say "
                f"so with {option('missing', spell(code))}."
            )
        return values
    levels = [labels.get(code) or spell(code) for code in codes]
    order = {level: place for place, level in enumerate(dict.fromkeys(levels))}
    places = series.map({code: order[level] for code, level in zip(codes, levels, strict=True)})
    indices = pa.array(places, pa.int32(), from_pandas=True)
    return pa.DictionaryArray.from_arrays(indices, list(order), ordered=True)
