"""Writes out a model's Lagrangian and dual, and a penalty's subdifferential, prox and conjugate.

parts, blocks, lowering, statements   a model's terms as a primal problem, in `symbolic` trees
plain                                 a CVXPY problem as one, in its own letters, and its derivation
lagrange, elimination, duals          from the primal to the dual
optimality, exposition                the KKT conditions, the recovery, and the words between
subjects, calculus, proxes            a penalty or a loss as a function of a vector, by rules
scalar                                functions of one number, in SymPy
parameters                            which numbers are α, τ or a user's γ, and so stay letters
samples, verification                 random problems, and the checks before anything is returned
verbs, results                        what `derive` puts together and returns
"""
