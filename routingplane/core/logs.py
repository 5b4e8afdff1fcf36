"""Log lines that carry their `extra` fields, such as the decision's id: as JSON for machines, or as text for people."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

# Django adds `request`, and Celery `data`, which holds a task's arguments.
_NOT_OURS = {*vars(logging.makeLogRecord({})), "message", "asctime", "request", "data"}


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _NOT_OURS and value not in (None, "")}


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in _fields(record).items())
        return f"{self.formatTime(record)} {record.levelname} {record.name} {record.message}{fields}"
