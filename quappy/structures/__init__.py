"""Gaussian priors under which a vector's elements depend on each other: over time, on a map, or by a covariance.

A `Structure` is what the text says. Bound to the places of a vector's elements, it is a `Field`.
"""
