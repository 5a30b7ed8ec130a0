"""Any CVXPY problem, as the user wrote it."""
