"""Mode finding, Laplace and nested Laplace, grids, importance sampling and MCMC.

Numbers only: elements are positions in a vector, and the layers above give them names.
"""
