"""Loaded by LOGGING, before the apps."""

import logging

from tests.support import evidence


class Tracker(logging.Handler):
    """Notes what an error tracker would see."""

    def emit(self, record):
        frames = record.exc_info and record.exc_info[2]
        while frames and frames.tb_next:
            frames = frames.tb_next
        evidence.note(
            "logged",
            logger=record.name,
            level=record.levelname,
            message=record.getMessage(),
            entry=getattr(record, "jobqueue_entry", None),
            innermost_locals=sorted(frames.tb_frame.f_locals) if frames else None,
        )
