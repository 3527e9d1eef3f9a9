"""Two small real tables to try things on. CREDITS.md gives their sources and licence."""

from pathlib import Path
from typing import TYPE_CHECKING

from logitkit.errors import OptionError, did_you_mean

if TYPE_CHECKING:
    import pandas as pd

NAMES = ("heart", "tumours")


def example_path(name: str) -> Path:
    """The CSV file of an example table: "heart" or "tumours"."""
    if name not in NAMES:
        raise OptionError(
            f"There is no example {name!r}; choose 'heart' or 'tumours'."
            + did_you_mean(str(name), NAMES)
        )
    return Path(__file__).with_name(f"{name}.csv")


def example(name: str) -> "pd.DataFrame":
    """An example table: "heart" (outcome `disease`) or "tumours" (outcome `diagnosis`)."""
    import pandas as pd

    return pd.read_csv(example_path(name))
