"""Business Central's date formulas."""
