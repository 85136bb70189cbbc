"""Every estimator and command beside its peers, on inputs that nothing was tuned to."""
