"""From sums to coefficients: systems, penalties, the evidence and posteriors."""
