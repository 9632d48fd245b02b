"""A project with django-tenants: users and notes in each schema, and the queue in the public one."""
