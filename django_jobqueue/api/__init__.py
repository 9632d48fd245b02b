"""The REST API, one module per resource. A view parses, checks a permission, calls one method and answers."""
