"""Closed forms and iterative solvers, as functions of arrays and plain callables.

Nothing here imports CVXPY or the models, or shares arithmetic with the engine. That is what makes
agreement between the two sides mean something. Each method yields its iterates and judges none.
"""
