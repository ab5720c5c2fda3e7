"""Nested Laplace approximation."""
