"""Formulas as trees, for `derive`, for printing a model, and for the search for slips.

expressions, factors, rewriting        the tree, and how to take it apart
operations, perspectives, statements   what a node can do, each with its text, NumPy and CVXPY
matrices                               products, transposes and other linear maps, with adjoints
calculus                               sums over an index, derivatives and expectations
evaluation                             a tree as numbers, and as CVXPY
indices, writing, layout               a tree as text and LaTeX, and lines of them
names, legend                          letters for the numbers, in a derivation and in a model
latex                                  LaTeX as a tree, for `check_steps`
facts                                  what is known of each atom
"""
