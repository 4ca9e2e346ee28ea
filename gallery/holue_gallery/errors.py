class HolueError(Exception):
    """A problem that the user can mend. The message says how."""
