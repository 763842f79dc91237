"""The headers that every generated kernel includes."""
