"""The benchmarks' models written for NumPyro, each in the parametrisation that suits its data."""

import numpyro

numpyro.enable_x64()
