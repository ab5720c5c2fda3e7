"""Open the files of format 1, which quappy 0.1 wrote, with the meaning that they had."""

import zipfile
from typing import Any

import numpy as np

from quappy.approximations.approximation import Approximation
from quappy.approximations.chains import Chains
from quappy.approximations.gaussian import Gaussian
from quappy.approximations.grid_masses import Axis, Grid
from quappy.approximations.mixture import Mixture
from quappy.approximations.weighted_draws import WeightedDraws
from quappy.data.columns import Matrix
from quappy.data.labels import Labelled, Levels
from quappy.data.table import Table
from quappy.fit.inputs import Inputs, Options
from quappy.fit.result import PriorDraws, Result
from quappy.linalg.cholesky import Cholesky
from quappy.model.model import Model, parse, rebind
from quappy.storage.encoding import Decoder
from quappy.storage.format_1_text import current_text
from quappy.storage.schema import Header, check_elements
from quappy.transforms.constraints import NO_ELEMENTS

# Format 1 did not record the call's own arguments, so a refit takes the defaults.
_CALLS: dict[str, dict[str, Any]] = {
    "grid": {"points": None, "axes": {}},
    "nuts": {"chains": 4, "draws": 1000, "seed": None},
    "prior": {},
}
# Beyond its last knots, a spline went on as its end pieces do.
_FACTS = {"spline ends": "polynomial"}


class _Decoder(Decoder):
    """A record of format 1 is ``{tag: {field: value}}``. Those that nothing here builds become dicts."""

    def tagged(self, tag: str, content: Any) -> Any:
        if tag in ("list", "frozenset"):
            return self(content)
        if tag in ("array", "float64", "tuple", "dict", "index", "label", "csr"):
            return super().tagged(tag, content)
        parts = {name: self(value) for name, value in content.items()}
        match tag:
            case "levels":
                return Levels(parts["labels"], parts["is_declared"], parts["is_ordered"])
            case "labelled":
                return Labelled(parts["codes"], parts["levels"])
            case "matrix":
                return Matrix(parts["values"], parts["names"])
            case "factor":
                return Cholesky.from_arrays(parts | (parts["elimination"] or {}))
        return parts


def read_format_1(header: Header, archive: zipfile.ZipFile) -> tuple[Inputs, Result]:
    decode = _Decoder(archive)
    method = header["method"]
    given = decode(header["options"])
    options = Options(
        constants=given["constants"],
        start=given["start"],
        missing=given["missing"],
        method=method if method in _CALLS else given["method"],
        integrate=given["integrate"],
        settings=_CALLS.get(method, {}),
    )
    text = parse(current_text(header["text"]), options.start)
    model = rebind(text, _table(decode(header["table"])), _FACTS, prior_only=header["prior_only"])
    if method != "prior":
        check_elements(model, header["elements"])
    parts = {name: decode(value) for name, value in header["posterior"].items()}
    approximation = _approximation(method, parts, model)
    result = Result(method, approximation, parts.get("peak"), parts.get("log_mass"), parts.get("integrated", ()))
    return Inputs(model, options), result


def _table(parts: dict[str, Any]) -> Table:
    columns = parts["numbers"], parts["labels"], parts["matrices"]
    return Table(parts["size"], *columns, frozenset(parts["scalars"]), parts["row_labels"])


def _approximation(method: str, parts: dict[str, Any], model: Model) -> Approximation:
    match method:
        case "laplace":
            return Gaussian(parts["peak"], parts["bell"], model.constraints)
        case "nested":
            # Of the joint constraints, only those on the outer elements had coordinates of their own.
            joint = model.constraints.all_joint
            plain = [NO_ELEMENTS, *(each.elements for each in joint if each.elements[0] not in parts["outer"])]
            old = parts["mixture"]
            constraints = model.constraints.keeping_plain(np.concatenate(plain))
            return Mixture(old["weights"], old["centres"], old["factors"], old["skews"], old["spreads"], constraints)
        case "refined":
            cloud = parts["cloud"]
            return WeightedDraws(cloud["points"], cloud["weights"], float(cloud["k"]), float(cloud["ess"]))
        case "grid":
            axes = [Axis(axis["values"], axis["edges"]) for axis in parts["axes"]]
            return Grid(axes, parts["masses"], model.constraints)
        case "nuts":
            return Chains(parts["trace"], parts["diverging"], parts["rhats"], parts["sample_sizes"])
        case "prior":
            return PriorDraws(model)
    raise ValueError(f"Format 1 has no method {method!r}.")
