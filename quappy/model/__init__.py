"""A specification bound to data: labelled elements, bounds, frozen summaries and checked outcomes."""
