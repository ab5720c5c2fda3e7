"""From a model to an approximation: the choice of method, and why a fit failed."""
