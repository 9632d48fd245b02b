"""An app with declarations and tasks. Only processes that a test starts install it."""
