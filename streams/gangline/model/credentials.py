"""Tell a credential from an ordinary variable, since the journal keeps `env` for good."""

import re

_KNOWN_SHAPE = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30}|gh[pousr]_[A-Za-z0-9]{30}|github_pat_\w{30}|glpat-[\w-]{20}"
    r"|sk-(?:(?:proj|ant)-[\w-]{30}|[A-Za-z0-9]{32})|xox[abprs]-\d{6}|A[KS]IA[A-Z0-9]{16}\b"
    r"|AIza[\w-]{35}|pypi-AgE[\w-]{30}|nvapi-[\w-]{30}|eyJ[\w-]{10,200}\.eyJ)"
    r"|PRIVATE KEY-----"
    r"|://[^/\s:@]{0,200}:[^/\s@$]{1,200}@"
)
_PASSWORD_NAME = re.compile(r"(?:PASS(?:WORD|WD|PHRASE)|_PWD)\Z")
_KEY_NAME = re.compile(
    r"(?:TOKEN|SECRET|CREDENTIALS?|(?:API|ACCESS|SECRET|PRIVATE|AUTH|ACCOUNT)_?KEY)\Z"
)
# Long enough to be a key, and unlike a tokenizer's `</s>` or a count.
_KEY_VALUE = re.compile(r"(?!\d{1,15}\Z)[^\s<\[]\S{7,}")
_HARMLESS = re.compile(
    r"(?i:true|false|yes|no|on|off|none|null|0|1|)|\$[({]?\w+[)}]?|(?:~|\.{0,2})/.*|\w+://.*"
)
# An AWS key may begin with a slash, like a path.
_BASE64_KEY = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{40}")


def is_credential(name: str, value: str) -> bool:
    if _KNOWN_SHAPE.search(value):
        return True
    name, value = name.upper(), value.strip()
    if _PASSWORD_NAME.search(name):
        return not _HARMLESS.fullmatch(value)
    if not (_KEY_NAME.search(name) and _KEY_VALUE.fullmatch(value)):
        return False
    return not _HARMLESS.fullmatch(value) or (len(value) == 40 and bool(_BASE64_KEY.match(value)))
