"""An app that sets up Sentry and OpenTelemetry as a project does. What they send lands in the evidence."""
