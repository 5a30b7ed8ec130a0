"""Holds methods, forms and hand derivations against each other."""
