"""Apple's system frameworks crash in a process that was forked and has not called `exec`."""

import multiprocessing
import os
import urllib.request
from functools import cache


@cache
def prepare_for_fork() -> None:
    """Keep two common libraries away from them. What the project has set itself stays."""
    # libpq would look for Kerberos credentials at each connect.
    os.environ.setdefault("PGGSSENCMODE", "disable")
    # urllib, requests and httpx ask the system for proxies unless the environment says something of them.
    if not urllib.request.getproxies_environment():
        # A worker of the project's own cluster has been forked already.
        proxies = {} if multiprocessing.parent_process() else urllib.request.getproxies()
        os.environ.update({f"{scheme}_proxy": url for scheme, url in proxies.items()})
        os.environ["no_proxy"] = "localhost,127.0.0.1,::1,.local"
