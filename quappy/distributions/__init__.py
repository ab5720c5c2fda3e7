"""One record for each family, and the functions that build a family from others.

A record in one of the modules below is part of the language.
"""

from quappy.distributions import amounts, categories, continuous, correlated, counts, simplex_prior, zeros
from quappy.distributions.family import Family

FAMILIES: dict[str, Family] = {
    name: record
    for module in (continuous, amounts, counts, zeros, categories, correlated, simplex_prior)
    for record in vars(module).values()
    if isinstance(record, Family)
    for name in (record.name, *record.aliases)
}
