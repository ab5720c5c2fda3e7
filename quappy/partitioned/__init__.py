"""Fitting to a Dask DataFrame, whose rows no one process holds.

A first pass, the *survey*, counts and checks the rows, takes their summaries, and draws a sample that has every label.
The model is bound to that sample as to any table, and the search starts on it. The likelihood is then one term, each
evaluation of which is a pass that sums the usual kernels over the partitions.
"""
