from django.contrib import admin

from .models import Alert

admin.site.register(Alert, list_display=["raised_at", "message", "resolved"], list_filter=["resolved"])
