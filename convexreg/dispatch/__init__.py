"""Picks a method, runs it, has its iterates judged, and returns a Solution."""
