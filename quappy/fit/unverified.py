"""A nested approximation as a result."""

from quappy.errors import FitError
from quappy.fit.inputs import Inputs
from quappy.fit.multilevel import nested_approximation
from quappy.fit.result import Result
from quappy.inference.nested.approximate import Nested
from quappy.model.groups import Groups
from quappy.model.reader import Reader


def nested_of(inputs: Inputs, reader: Reader, groups: Groups) -> Nested:
    nested = nested_approximation(inputs, reader, groups, verify=False)
    if nested is None:
        raise FitError("The hyperparameters' marginal density has no mode.")
    return nested


def fit_nested(inputs: Inputs, reader: Reader, groups: Groups) -> Result:
    nested = nested_of(inputs, reader, groups)
    return Result("nested", nested.approximation, nested.mode, nested.log_evidence, groups.effects)
