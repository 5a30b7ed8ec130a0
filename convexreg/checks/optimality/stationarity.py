"""The conditions of a local optimum, for a penalty that is not convex.

They are those of the convex problem that touches it at the point. At a concave kink several do.
"""

from __future__ import annotations

from convexreg.checks.optimality.regularized import limit_row, regularized_table
from convexreg.checks.optimality.rows import Table
from convexreg.checks.trial import Answer, Trial


def stationarity_table(trial: Trial, answer: Answer, tol: float) -> Table:
    task, value = trial.task, trial.task.penalty.value(answer.coef)
    form = task.form.at(max(task.form.level, value)) if task.form.budgeted else task.form
    for point in task.majorants.touching(answer.coef, answer.intercept):
        table = regularized_table(trial.variant(task.majorants.model_at(point, form)), answer, tol)
        if not all(row.violation <= tol for row in table.rows):
            break
    if not form.budgeted:
        return table._replace(lam=trial.model.lam)
    budget = limit_row("budget", "P(w)", "s", value, task.form.level, table.lam or 0.0, 0.0)
    return table._replace(rows=[budget if row.name == "budget" else row for row in table.rows])
