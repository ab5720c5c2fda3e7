"""Statements to a checked specification: roles, graphs and shapes. It needs the data's names, not its values."""
