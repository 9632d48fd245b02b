"""Each view parses, checks a permission, calls one method and shows the result."""
