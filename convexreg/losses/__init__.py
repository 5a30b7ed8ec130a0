"""Losses of the predictions η = Xw + b, summed with the sample weights. One to a file."""

from convexreg.losses.absolute import Absolute as Absolute
from convexreg.losses.base import Loss as Loss
from convexreg.losses.cox import Cox as Cox
from convexreg.losses.epsilon_insensitive import EpsilonInsensitive as EpsilonInsensitive
from convexreg.losses.hinge import Hinge as Hinge
from convexreg.losses.huber import Huber as Huber
from convexreg.losses.log_cosh import LogCosh as LogCosh
from convexreg.losses.logistic import Logistic as Logistic
from convexreg.losses.multinomial import Multinomial as Multinomial
from convexreg.losses.poisson import Poisson as Poisson
from convexreg.losses.prediction import PredictionLoss as PredictionLoss
from convexreg.losses.pseudo_huber import PseudoHuber as PseudoHuber
from convexreg.losses.quantile import Quantile as Quantile
from convexreg.losses.squared import Squared as Squared

__all__ = [name for name in dir() if name[0].isupper()]
