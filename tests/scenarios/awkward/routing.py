class QueueApart:
    """Only the sessions and django-q2's tables stay in the default database."""

    def db_for_write(self, model, **hints):
        return self._home(model._meta.app_label)

    db_for_read = db_for_write

    def allow_migrate(self, db, app_label, **hints):
        return db == self._home(app_label)

    def _home(self, app_label):
        return "default" if app_label in ("sessions", "django_q") else "queue"
