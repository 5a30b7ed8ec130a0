"""Writes out a model's Lagrangian and dual, and a penalty's subdifferential, prox and conjugate.

lowering, statements               a model's terms as a primal problem, in `symbolic` trees
lagrange, tidying, duals           from the primal to the dual
claims, optimality, exposition     the KKT conditions, the recovery, and the words between
scalar                             functions of one number, in SymPy
calculus, proxes                   functions of a vector, by rules
models, functions, results         what `derive` puts together and returns
samples, generality, verification  random problems, and the checks before anything is returned
"""
