"""Each model by name, with the settings of NUTS that suit it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpyro import sample
from numpyro.distributions import Exponential, Normal
from numpyro.infer import init_to_median, init_to_value

from contestants.numpyro_models import book, equations, latent
from contestants.numpyro_models.parts import Columns
from contestants.numpyro_models.regressions import POSTERIORDB

Program = Callable[[Columns], None]

# A dense metric pays where elements are correlated, and few enough for a short warm-up to learn it.
DENSE = {"dense_mass": True}
CAREFUL = {"target_accept_prob": 0.95}
# From random starts, chains stay in minor modes of these two.
ABSORBED_FASTER = {"m_ka": 0.5, "log_ka": np.full(12, 0.5), "m_cl": -3.0, "log_cl": np.full(12, -3.0), "log_ke": -2.5}
CYCLING = {"theta": np.array([0.5, 0.03, 0.8, 0.03]), "z_init": np.array([30.0, 5.0]), "sigma": np.full(2, 0.5)}


def warm_up(_: Columns) -> None:
    sample("y", Normal(sample("mu", Normal()), sample("sigma", Exponential())), obs=np.arange(3.0))


_TUNING: dict[Program, dict[str, Any]] = {
    warm_up: {},
    book.heights: DENSE,
    book.divorces: DENSE,
    book.chimpanzees: DENSE,
    book.chimps: DENSE,
    book.chimps_noncentred: DENSE,
    book.cafes: {},
    book.eight_schools: {},
    book.frogs: {},
    book.measurement_error: {},
    book.sleepstudy: {"init_strategy": init_to_median},
    latent.horseshoe: CAREFUL,
    latent.hunters: {"init_strategy": init_to_median},
    latent.monks: {},
    latent.noisy_age: {},
    latent.rare_answers: {},
    latent.robust_groups: {},
    latent.shared_effect: {},
    latent.sigma_by_group: CAREFUL,
    latent.sparse_crossed: {},
    latent.theophylline_vague: DENSE | {"init_strategy": init_to_value(values=ABSORBED_FASTER)},
    latent.gp_regr: {},
    latent.gp_pois_regr: DENSE | CAREFUL,
    latent.low_dim_gauss_mix: {},
    equations.lynx_and_hare: DENSE,
    equations.lotka_volterra: DENSE | {"init_strategy": init_to_value(values=CYCLING)},
    equations.one_comp_mm_elim_abs: DENSE | CAREFUL | {"init_strategy": init_to_median},
}
TUNING = {program.__name__: tuning for program, tuning in _TUNING.items()}
PROGRAMS: dict[str, Program] = {
    **{program.__name__: program for program in _TUNING},
    **POSTERIORDB,
    "eight_schools_centered": partial(book.eight_schools, outcome="y"),
    "eight_schools_noncentered": partial(book.eight_schools, outcome="y"),
}
