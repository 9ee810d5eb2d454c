"""Exact budgets, noise, and the distributed exponential mechanism with its ε bound."""
