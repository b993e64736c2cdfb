"""Keeps passwords, keys and tokens out of what is saved."""

import re
from typing import Any

AFFECTS_RESULTS = False

REMOVED = "<removed>"

_SECRET_KEY = re.compile(
    r"(.*[_-])?(passw(or)?d|secret|credentials?|(api|access|secret|private|account)[_-]?key(_id)?"
    r"|(api|access|auth|bearer|hf|hub|sas|session)[_-]?token|storage_options|authorization)|token",
    re.IGNORECASE,
)
_USER_IN_URL = re.compile(r"(?<=://)[^/\s:@]*(:\S*)?(?=@)")
_SECRET_IN_TEXT = re.compile(
    r"([?&;][\w-]*(?:sig|signature|token|key|keyid|secret|password|pwd|credential|auth)=)[^&;\s]+",
    re.IGNORECASE,
)


def without_secrets(value: Any, key: str = "") -> Any:
    """Without the credentials in URLs, or the text of keys such as `api_key`."""
    is_secret = bool(_SECRET_KEY.fullmatch(key))
    if isinstance(value, dict):
        return {k: without_secrets(v, key if is_secret else str(k)) for k, v in value.items()}
    if isinstance(value, list):
        return [without_secrets(part, key) for part in value]
    if not (isinstance(value, str) and value):
        return value
    if is_secret:
        return REMOVED
    return _SECRET_IN_TEXT.sub(rf"\1{REMOVED}", _USER_IN_URL.sub(REMOVED, value))
