"""The entries' list, card and actions."""
