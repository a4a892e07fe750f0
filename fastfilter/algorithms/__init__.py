"""The outer loops, one file for each algorithm."""
