"""Interned expression nodes, their derivatives, and NumPy code generation.

Every node is elementwise: it has one value per row, per draw, or per both.
"""
