"""Views that follow the log, so that writing an event does not wait for them.

A server keeps them up to date on its timer, and a reader first brings them up to date itself.
"""
