"""The bank's exchange rates: GET <RATES_URL>/2027-01-04 answers {"USD": "1.0841", ...}."""

import json
from datetime import date
from decimal import Decimal
from http import HTTPStatus
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from django.conf import settings

from django_jobqueue import GiveUp, Retry


def address() -> str:
    return str(getattr(settings, "RATES_URL", ""))


def rates_on(day: date) -> dict[str, Decimal]:
    if not address():
        raise GiveUp("The setting RATES_URL names no rate service.")
    password = getattr(settings, "RATES_PASSWORD", "")
    request = Request(f"{address()}/{day}", headers={"Authorization": f"Bearer {password}"})
    try:
        with urlopen(request, timeout=30) as response:
            return {currency: Decimal(rate) for currency, rate in json.load(response).items()}
    except HTTPError as error:
        error.close()
        if error.code == HTTPStatus.UNAUTHORIZED:
            # More tries would only lock the account.
            raise GiveUp("The rate service rejected our password.") from error
        if (
            error.code == HTTPStatus.TOO_MANY_REQUESTS
            and (wait := error.headers["Retry-After"] or "").isdigit()
        ):
            raise Retry(after=int(wait)) from error
        raise
