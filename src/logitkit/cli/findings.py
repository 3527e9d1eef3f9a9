"""What `logitkit fit` shows of a model, as text or as JSON. The flags in `asked` add tables."""

from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

from logitkit.cli import answers, terminal
from logitkit.errors import OptionError
from logitkit.inference.wald import critical_value
from logitkit.layout import Sections, render
from logitkit.model.model import Model
from logitkit.report import sections, summary
from logitkit.report.markup import writer


def check_requests(asked: Namespace) -> None:
    """Refuse before the fit what would be refused after it."""
    critical_value(asked.level)
    answers.check(asked)
    if asked.table:
        writer(None, asked.table)
    needing_errors = ("ci", "anova", "diagnostics", "contrast", "table")
    if asked.alpha or asked.bounds:
        for flag in needing_errors:
            if getattr(asked, flag):
                raise OptionError(f"--{flag} needs standard errors, and a penalised fit has none.")


def _diagnostics(model: Model, asked: Namespace) -> list[str]:
    """Those that were asked for and that this model has, by their keys in JSON."""
    available = {
        "vif": bool(model.table_encoding.terms),
        "influential_rows": "leverage" not in model.family.lacks,
        "proportional_odds": model.outcome.kind == "ordinal" and model.result.cov == "model",
    }
    return [name for name in available if available[name]] if asked.diagnostics else []


def as_text(model: Model, asked: Namespace, data: Any) -> str:
    main = summary.sections(model, asked.ci, asked.level)
    terminal.mark_as_shown(main.warnings + main.notes)
    more = {}
    if asked.anova:
        more["Tests by term"] = sections.tests_by_term(model)
    if asked.contrast:
        more["Contrasts"] = sections.contrasts(model, asked.contrast, asked.level)
    more |= answers.sections(model, asked, data)
    diagnostics = _diagnostics(model, asked)
    if "vif" in diagnostics:
        more["Collinearity"] = sections.collinearity(model)
    if "influential_rows" in diagnostics:
        more["Most influential rows"] = sections.influential_rows(model)
    if "proportional_odds" in diagnostics:
        more["Proportional odds"] = sections.proportional_odds(model, asked.level)
    tables = (f"{title}\n\n{_rendered(part)}" for title, part in more.items())
    return "\n\n\n".join([_rendered(main), *tables])


def _rendered(part: Sections) -> str:
    warnings, notes = (list(map(terminal.with_flags, t)) for t in (part.warnings, part.notes))
    return render(replace(part, warnings=warnings, notes=notes))


def as_json(model: Model, asked: Namespace, data: Any) -> dict[str, Any]:
    coefficients: dict[Any, Any] = model.table(asked.ci, asked.level).to_dict("index")
    multinomial, penalty = model.outcome.kind == "multinomial", model.result.penalty
    if multinomial:
        by_pair, coefficients = coefficients, {}
        for (label, term), row in by_pair.items():
            coefficients.setdefault(label, {})[term] = row
    found = {
        "coefficients": coefficients,
        "stats": asdict(model.stats),
        "formula": model.formula,
        "event": None if model.outcome.by_class else model.outcome.describe(),
        "classes": model.classes,
        "references": model.table_encoding.references,
        "threshold": None if model.outcome.by_class else model.threshold,
        "level": asked.level,
        "cov": None if model.estimate.root is None else model.result.cov,
        "converged": model.converged,
        "separation": model.separation and asdict(model.separation),
        "penalty": penalty
        and {"alpha": penalty.alpha, "description": penalty.describe(model.options.cv)},
        "cv": model.cv_scores and model.cv_scores.to_json(),
        "notices": list(map(terminal.with_flags, model.warnings() + model.result.notices)),
    }
    if model.outcome.kind == "ordinal":
        found["cutpoints"] = model.cutpoints.to_dict("index")
    if model.result.sets is not None:
        found["sets"] = model.result.sets._asdict()
    if model.result.random is not None:
        found["random"] = model.random.to_dict("records")
    if asked.anova:
        found["anova"] = model.anova().to_dict("index")
    if asked.contrast:
        contrasts = model.contrast(asked.contrast, asked.level)
        found["contrasts"] = contrasts.reset_index().to_dict("records")
    found |= answers.as_json(model, asked, data)
    diagnostics = _diagnostics(model, asked)
    if "vif" in diagnostics:
        found["vif"] = model.vif().to_dict("index")
    if "influential_rows" in diagnostics:
        rows = model.influence(top=5).rename(index=lambda position: position + 1)
        found["influential_rows"] = rows.reset_index().to_dict("records")
    if "proportional_odds" in diagnostics:
        found["proportional_odds"] = model.proportional_odds().to_dict("index")
    return found
