"""Unconstrained coordinates for bounded, ordered and otherwise constrained elements."""
