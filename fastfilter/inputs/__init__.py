"""Reading what users hold, and refusing what cannot be fitted."""
