"""Changes in what valid text means. A fit records its edition and keeps it, when it is loaded or fitted again.

Refusing a slip changes no meaning, so it needs no edition: see `errors.refuse_slip`.
"""

FIRST = 1
"""That of a saved fit which records none."""

SECOND = 2
"""``terms`` has no redundant column, ``rep_vector`` gives a length, a dirichlet's values are matched by name, and a
second-order walk on the weights of ``bspline(x)`` is spaced by x."""

CURRENT = SECOND
