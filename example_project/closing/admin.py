from django.contrib import admin

from .models import Bill, Company, EdiMessage, ExchangeRate, JournalLine, LedgerLine, Subscriber

admin.site.register(Company, list_display=["code", "name", "locked_until"])
admin.site.register(ExchangeRate, list_display=["day", "currency", "rate"])
admin.site.register(
    [JournalLine, LedgerLine, EdiMessage], list_display=["document", "company", "posting_date", "amount"]
)
admin.site.register(
    Subscriber,
    list_display=["number", "company", "monthly_fee", "has_mandate", "blocked"],
    list_editable=["has_mandate", "blocked"],
)
admin.site.register(Bill, list_display=["subscriber", "month", "amount", "released"])
