"""Settings under which only the verdict decides."""

# One agent that proposes thousands of things in minutes would be stopped for that alone.
NO_LIMIT_ON_VOLUME = """
[oversight]
flood.waiting = "off"
anomalies.enabled = false
triggers.deletion_rate.response = "off"
triggers.response_time.response = "off"
[oversight.budgets]
deleted_per_minute = "off"
deleted_per_hour = "off"
deleted_per_day = "off"
updated_per_day = "off"
"""
