"""The life of an action. Read `propose`, `assess`, `decide` and `execute`, in that order."""
