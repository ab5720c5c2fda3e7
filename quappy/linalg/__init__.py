"""Where the entries of a Hessian are stored, and its factorisations."""
