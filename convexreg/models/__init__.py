"""Declarations of problems. They hold no data and solve nothing."""
