"""Format 2: the header that describes a posterior, and the posterior that a header describes."""

from dataclasses import replace
from typing import Any

import numpy as np

from quappy.approximations.approximation import Approximation
from quappy.approximations.chains import Chains
from quappy.approximations.gaussian import Gaussian
from quappy.approximations.grid_masses import Grid
from quappy.approximations.mixture import Mixture
from quappy.approximations.weighted_draws import WeightedDraws
from quappy.errors import DataError
from quappy.fit.inputs import AbsentRows, Inputs, Options
from quappy.fit.result import PriorDraws, Result
from quappy.model.model import Model, parse, rebind
from quappy.storage.encoding import Decoder, Encoder
from quappy.transforms.constraints import Constraints
from quappy.transforms.joint import JOINT_TRANSFORMS

Header = dict[str, Any]

_APPROXIMATIONS: dict[str, type[Approximation]] = {
    kind.kind: kind for kind in (Gaussian, Mixture, WeightedDraws, Grid, Chains)
}


def header_of(inputs: Inputs, result: Result, encode: Encoder) -> Header:
    model = inputs.model.as_written()
    options = inputs.options
    absent = inputs.absent_rows
    constraints = model.constraints
    return {
        "text": model.spec.text,
        "prior_only": model.is_prior_only,
        "has_likelihood": bool(model.spec.likelihoods),
        "call": options.method,
        "constants": options.constants,
        "start": options.start,
        "missing": options.missing,
        "integrate": options.integrate,
        "settings": {name: encode(value) for name, value in options.settings.items()},
        "data": encode.table(model.table),
        "rows_left_out": None if absent is None else absent.count,
        "allowed_draws": None if absent is None or absent.allowed_draws is None else encode.array(absent.allowed_draws),
        "learned": {key: encode(fact) for key, fact in model.learned.facts.items()},
        "elements": model.layout.names,
        "lower": encode.array(constraints.lower),
        "upper": encode.array(constraints.upper),
        "transforms": [{"kind": each.kind, "elements": each.elements.tolist()} for each in constraints.all_joint],
        "method": result.method,
        "mode": None if result.mode is None else encode.array(result.mode),
        "log_mass": None if result.log_mass is None else float(result.log_mass),
        "integrated": result.integrated,
        "approximation": result.approximation.kind,
        "arrays": {name: encode.array(array) for name, array in result.approximation.to_arrays().items()},
    }


def posterior_parts(header: Header, decode: Decoder) -> tuple[Inputs, Result]:
    options = Options(
        constants=tuple(header["constants"]),
        start=header["start"],
        missing=header["missing"],
        method=header["call"],
        integrate=None if header["integrate"] is None else tuple(header["integrate"]),
        settings={name: decode(value) for name, value in header["settings"].items()},
    )
    model = _model(header, decode)
    absent = None
    if header["rows_left_out"] is not None:
        absent = AbsentRows(header["rows_left_out"], header["allowed_draws"] and decode.array(header["allowed_draws"]))
    result = Result(
        method=header["method"],
        approximation=_approximation(header, decode, model),
        mode=header["mode"] and decode.array(header["mode"]),
        log_mass=header["log_mass"],
        integrated=tuple(header["integrated"]),
    )
    return Inputs(model, options, absent_rows=absent), result


def check_elements(model: Model, elements: list[str]) -> None:
    if model.layout.names != elements:
        raise DataError(
            "The saved numbers are for other elements than this quappy finds in the saved model.",
            remedy="Open the file with the quappy that wrote it, or fit the model again.",
        )


def _model(header: Header, decode: Decoder) -> Model:
    model = rebind(
        parse(header["text"], header["start"]),
        decode.table(header["data"]),
        {key: decode(fact) for key, fact in header["learned"].items()},
        prior_only=header["prior_only"],
        needs_likelihood=header["has_likelihood"],
    )
    check_elements(model, header["elements"])
    # The saved numbers are in the saved transforms' coordinates, whatever this release would choose.
    lower, upper = decode.array(header["lower"]), decode.array(header["upper"])
    joint = [
        JOINT_TRANSFORMS[each["kind"]].of(np.array(each["elements"], np.intp), lower, upper)
        for each in header["transforms"]
    ]
    return replace(model, constraints=Constraints(lower, upper, joint))


def _approximation(header: Header, decode: Decoder, model: Model) -> Approximation:
    if header["approximation"] == PriorDraws.kind:
        return PriorDraws(model)
    arrays = {name: decode.array(member) for name, member in header["arrays"].items()}
    return _APPROXIMATIONS[header["approximation"]].from_arrays(arrays, model.constraints)
