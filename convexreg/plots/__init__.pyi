from .balls import geometry as geometry
from .balls import unit_balls as unit_balls
from .curves import fits as fits
from .curves import local_weights as local_weights
from .curves import tube as tube
from .forms import lam_vs_s as lam_vs_s
from .forms import loss_vs_penalty as loss_vs_penalty
