"""Branch and bound for the squared loss with a penalty that is concave in each |wⱼ|."""
