"""Damaged tables with a known truth, on which the judge is trained. Not shipped."""
