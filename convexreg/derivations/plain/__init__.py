"""A user's CVXPY problem as a `Primal`, in the user's letters, and the derivation of its dual.

letters         names for variables, data and multipliers
transcription   the objective and the constraints as trees
linear          CVXPY's affine functions
curved          its other functions and its cones, by the reader's rules
derivation      what is shown, and the check before it is
"""
