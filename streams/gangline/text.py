"""What must not reach a terminal, a log or a chat message as it is."""

import re

# Control characters, line separators, and the marks that reorder text.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
