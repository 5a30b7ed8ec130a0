"""Reads LaTeX, as people write it, into the tree. The text is never run as code.

tokens, spellings    the text as tokens, with one spelling for each thing
chains, grammar      where each chain of relations starts and ends, and the parse of its sides
syntax               the parts of a parse
algebra, functions   trees with their shapes, and what can be done to them
scope, names         what the names mean so far, and which of them a decorated letter is
reader               the tree that a side stands for
derivatives, sums    its parts that bind a variable: ∇ and ∂, and Σ and E
links                a relation between two sides
"""
