from django.contrib import admin

from .models import Company, EdiMessage, ExchangeRate, JournalLine, LedgerLine

admin.site.register(Company, list_display=["code", "name", "locked_until"])
admin.site.register(ExchangeRate, list_display=["day", "currency", "rate"])
admin.site.register(
    [JournalLine, LedgerLine, EdiMessage], list_display=["document", "company", "posting_date", "amount"]
)
