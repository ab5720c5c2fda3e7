"""Ordinary differential equations, solved with their sensitivities for many sets of inputs in one array.

To the rest of quappy a state is one more elementwise function, of the time and of the rates' inputs, whose derivatives
are known to any order. Each distinct set of inputs is a *lane*, which chooses its own steps and fails alone.
"""
