"""Threads, progress bars and optional libraries."""
