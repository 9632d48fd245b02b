"""A directory in memory for databases, where a commit costs a tenth of what it does on a disk."""

import os
import shutil
from pathlib import Path

_SHARED = Path("/dev/shm")

#: `None` where there is none, or one as small as a container's.
MEMORY = _SHARED if os.access(_SHARED, os.W_OK) and shutil.disk_usage(_SHARED).total > 2**31 else None
