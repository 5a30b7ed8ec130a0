"""Evidence about coefficients from any source, worked out in the user's units."""
