"""An encoding or an outcome as its stored JSON, and back."""

import json

from logitkit.export import schema
from logitkit.export.records import from_plain, to_plain
from logitkit.export.stored_encoding import stored_encoding, to_encoding, to_outcome
from logitkit.formula.outcome import Outcome


def as_json(part):
    values = to_plain(part if isinstance(part, Outcome) else stored_encoding(part))
    return json.loads(json.dumps(values, allow_nan=False))


def encoding_from(values):
    return to_encoding(from_plain(values, schema.FormulaEncoding))


def outcome_from(values):
    return to_outcome(from_plain(values, schema.Outcome))
