"""What restricts an agent at work: rate limits, freezes, budgets, allowances, bounds, shares."""
