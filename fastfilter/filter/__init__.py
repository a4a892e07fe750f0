"""Filter steps: the state a method works on, and the moves it can make."""
