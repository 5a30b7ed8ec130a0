"""How a regularized fit moves: its Jacobians, its degrees of freedom, and leaving a row out."""
