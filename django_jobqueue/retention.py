def prune() -> object:
    """Not built yet."""
    return None
