"""From sums to coefficients: systems, priors, constraints and posteriors."""
