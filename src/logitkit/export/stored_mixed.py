"""A mixed model's family as it is stored, and the checks on it when it is read."""

import numpy as np

from logitkit.export import schema
from logitkit.export.consistency import require
from logitkit.families.family import Family
from logitkit.families.mixed import Mixed, RandomLayout
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding


def stored_effects(family: Family) -> schema.GroupEffects | None:
    if not isinstance(family, Mixed):
        return None
    return schema.GroupEffects(whitener=family.layout.whitener, modes=family.modes)


def mixed_family(stored: schema.StoredModel, encoding: Encoding | MatrixEncoding) -> Mixed | None:
    """None unless the model is a mixed one."""
    terms = encoding.random if isinstance(encoding, Encoding) else None
    effects, found = stored.group_effects, stored.result.random
    present = {part is not None for part in (terms, effects, found)}
    require(present == {stored.family == "mixed"}, "the random effects do not fit the family")
    if terms is None or effects is None or found is None:
        return None
    layout, size = RandomLayout(terms.covariances, effects.whitener), len(terms.effects)
    shapes = [(len(g), len(layout.effects_of(k))) for k, g in enumerate(terms.groupings)]
    require(
        effects.whitener.shape == (size, size)
        and [modes.shape for modes in effects.modes] == shapes
        and [errors.shape for errors in found.errors] == shapes
        and len(found.counts) == len(shapes)
        and (found.limits is None or found.limits.shape == (size, 2)),
        "the groups' effects are misshapen",
    )
    finite = all(np.isfinite(values).all() for values in (effects.whitener, *effects.modes))
    require(finite, "a group's effect is not a number")
    return Mixed(layout, effects.modes)
