"""One record for each family. A record in one of these modules is part of the language."""

from quappy.distributions import categories, continuous, correlated, counts
from quappy.distributions.family import Family

FAMILIES: dict[str, Family] = {
    name: record
    for module in (continuous, counts, categories, correlated)
    for record in vars(module).values()
    if isinstance(record, Family)
    for name in (record.name, *record.aliases)
}
