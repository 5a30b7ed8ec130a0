"""Reads a penalty that is not convex.

entrywise   finds the parts of a tree that are one function of a size, such as |wⱼ| or a norm
proof       splits such a function into smooth pieces, and proves that it is concave and rising
majorant    reads a whole expression, and gives the convex function that touches it from above
"""
