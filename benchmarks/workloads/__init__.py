"""The models and their data."""
