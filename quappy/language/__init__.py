"""Statements to a checked specification: roles, expression graphs and shapes. It needs the data's names, not its values."""
