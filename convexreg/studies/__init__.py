"""Work made of many solves: paths, cross-validation and simulations."""
