"""Where a search starts: the priors, the data, and what the user gives."""
