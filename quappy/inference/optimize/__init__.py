"""Newton's method, and the search for every mode."""
