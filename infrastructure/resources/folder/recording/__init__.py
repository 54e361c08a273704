"""Records what tool calls do to a folder, by comparing it with a snapshot.

A hook runs before and after each call. While nothing has changed it needs only `snapshot.py` and
`clearance.py`, which therefore import nothing that is slow to load, such as pydantic.
"""
