"""Words for predictors, their levels and the subgroups in which a ratio holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from logitkit.analysis.slices import spelt
from logitkit.formula.encoding import Encoding
from logitkit.inference.contrasts import Predictor, Quantity, Setting, name_of, usual_value


@dataclass
class Wording:
    encoding: Encoding
    #: The user's names for variables and, under "variable=level", for levels.
    labels: Mapping[str, str] = field(default_factory=dict)

    def name(self, quantity: Quantity) -> str:
        key = name_of(quantity)
        written = key if isinstance(quantity, str) else quantity.name
        return self.labels.get(written) or self.labels.get(key, key)

    def title(self, predictor: Predictor) -> str:
        if predictor.factor is not None:
            return self.name(predictor.factor)
        return self.labels.get(predictor.terms[0].name) or self.name(predictor.name)

    def level(self, quantity: Quantity, value: Any) -> str:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return self.labels.get(f"{name_of(quantity)}={text}", text)

    def subgroup(self, predictor: Predictor, at: Setting) -> str:
        """Where a ratio holds, such as "sex = male, age = 54.4 (mean)"."""
        parts = [f"{self.name(key)} = {self.level(key, value)}" for key, value in at.items()]
        for name in predictor.left_open(at):
            variable = self.encoding.variables[name]
            as_categories = any(f.levels and name in f.variables for f in predictor.partners)
            if variable.levels and as_categories:
                parts.append(f"averaged over {self.name(name)}")
            elif variable.type == "label":
                parts.append(f"{self.name(name)} = {self.level(name, usual_value(variable))}")
            else:
                parts.append(f"{self.name(name)} = {spelt(variable, usual_value(variable))} (mean)")
        return ", ".join(parts)
