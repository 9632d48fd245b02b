"""The JSON of the REST API, which `jobqueue --json` writes too."""
