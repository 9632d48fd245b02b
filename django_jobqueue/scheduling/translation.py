"""Translation that also works in a plain script, where Django is not set up."""

from django.core.exceptions import AppRegistryNotReady, ImproperlyConfigured
from django.utils import translation


def gettext(message: str) -> str:
    try:
        return translation.gettext(message)
    except (AppRegistryNotReady, ImproperlyConfigured):
        return message
