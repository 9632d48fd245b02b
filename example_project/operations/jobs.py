from django_jobqueue import Job, codeunit


@codeunit(70101, "Send payments to the bank", defaults={"max_attempts": 5, "rerun_delay": 10})
def send_payments(job: Job) -> None:
    """Always fails, to show five attempts and one alert."""
    raise ConnectionError("The bank does not answer.")
