"""What `logitkit fit` shows of a model: text, JSON and files."""

from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

from logitkit.cli import terminal
from logitkit.errors import OptionError
from logitkit.model.model import Model
from logitkit.report import text


class Findings:
    def __init__(self, model: Model, arguments: Namespace) -> None:
        self.model, self.arguments = model, arguments

    @staticmethod
    def check(arguments: Namespace) -> None:
        if not 0 < arguments.level < 1:
            raise OptionError(
                f"level must be between 0 and 1, such as 0.95, not {arguments.level}."
            )

    def as_text(self) -> str:
        parts = text.sections(self.model)
        terminal.mark_as_shown(parts.warnings + parts.notes)
        reworded = {
            k: list(map(terminal.with_flags, getattr(parts, k))) for k in ("warnings", "notes")
        }
        return str(text.render(replace(parts, **reworded)))

    def as_json(self) -> dict[str, Any]:
        model = self.model
        return {"coefficients": model.table().to_dict("index"), "stats": asdict(model.stats)}

    def write_files(self) -> None:
        if self.arguments.report:
            self.model.report(self.arguments.report)
