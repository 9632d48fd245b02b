from django_jobqueue import codeunit


@codeunit(50100, "Post invoices")
def post_invoices(job):
    pass


@codeunit("transfer.guarded", "Edit users", permissions=["auth.change_user"])
def guarded(job):
    pass


@codeunit("transfer.patient", "Has defaults", defaults={"max_attempts": 7})
def patient(job):
    pass
