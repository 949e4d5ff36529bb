"""From the user's files or functions to a checked callback."""
