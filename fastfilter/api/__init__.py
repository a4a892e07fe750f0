"""The public calls: check the request once, and dispatch."""
