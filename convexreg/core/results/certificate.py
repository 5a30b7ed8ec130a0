"""The result of `certify`."""

from convexreg.core.model import Model
from convexreg.core.results.base import Result, Table, facts


class Certificate(Result):
    """What `certify` returns: how far some coefficients are from optimal, and why.

    optimal: whether they are. The result itself is true only then, so a test can assert it.
    gap: as in a `Solution`. It is infinite if they break a constraint.
    diagnosis: what is wrong, in words.
    lam: a λ at which these coefficients are optimal, if there is one.
    intercept: the one that was given, or else the best for these coefficients.
    """

    model: Model
    optimal: bool
    gap: float
    lam: float | None
    diagnosis: str
    objective: float
    intercept: float | None

    def __bool__(self) -> bool:
        return self.optimal

    def _blocks(self) -> list[str | Table]:
        summary = facts(
            optimal=self.optimal,
            objective=self.objective,
            gap=f"{self.gap:.1e}",
            lam=self.lam,
            intercept=self.intercept,
        )
        # First, because pytest shows only the two ends of a long repr.
        return [*self.diagnosis.split("\n"), self.model.formula().text, summary]
