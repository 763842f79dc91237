"""Running graphs: which path runs one, when pending work is evaluated, and writes to memory."""
