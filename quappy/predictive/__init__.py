"""Evaluation and simulation for draws, on fitted rows and new ones."""
