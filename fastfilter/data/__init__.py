"""The user's table, read and checked, and its rows as the engine sees them."""
