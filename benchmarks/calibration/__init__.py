"""Simulation-based calibration: if the truth is drawn from the prior, its rank in a right posterior is uniform."""
