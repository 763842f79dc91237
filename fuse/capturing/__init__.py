"""`capture`: recording the launches of a function once, and replaying them."""
