"""Formulas as trees, for `derive`, for printing a model, and for the search for slips.

expressions, factors       the tree
operations, perspectives   what a node can do, each written beside its NumPy and its CVXPY
evaluation                 a tree as numbers, and as CVXPY
writing, layout, names     a tree as text and LaTeX, lines of them, and letters for the numbers
facts                      what is known of each atom
"""
