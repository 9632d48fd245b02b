"""Runs a command beside a throwaway Oracle MySQL: `python -m tests.support.with_mysql make test`."""

import os
import subprocess
import sys

from tests.support.servers import HOST, MySQL

if __name__ == "__main__":
    with MySQL() as server:
        address = {"MYSQL_HOST": HOST, "MYSQL_TCP_PORT": str(server.port), "MYSQL_USER": "root"}
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | address))
