"""Pareto-smoothed importance sampling."""
