"""Makes a regularized problem smaller, hands it to `conic`, and reads the answer back."""
