"""The group's bookkeeping: nightly postings, the month end, supplier invoices and exchange rates."""
