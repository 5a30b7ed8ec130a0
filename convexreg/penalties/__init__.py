"""The catalogue of penalties. Each entry holds its formula, its expression and its terms."""

from convexreg.penalties.elementwise import L1, ElasticNet, Power, ReverseHuber, SquaredL2
from convexreg.penalties.groups import GroupLasso, OverlappingGroupLasso, SparseGroupLasso
from convexreg.penalties.linear_maps import FusedLasso, GeneralizedLasso, Tikhonov
from convexreg.penalties.matrices import MultiTask, Nuclear
from convexreg.penalties.ranked import MaxNorm, Slope

__all__ = [
    "L1",
    "ElasticNet",
    "FusedLasso",
    "GeneralizedLasso",
    "GroupLasso",
    "MaxNorm",
    "MultiTask",
    "Nuclear",
    "OverlappingGroupLasso",
    "Power",
    "ReverseHuber",
    "Slope",
    "SparseGroupLasso",
    "SquaredL2",
    "Tikhonov",
]
