"""What restricts an agent while it works: rate limits, freezes, budgets and allowances."""
