"""`check_steps`: its symbols, the search for a counterexample, and the walk through a text."""
