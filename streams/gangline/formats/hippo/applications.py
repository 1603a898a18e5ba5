"""Tell Hippo's documents from job files, and take the requests out of them."""

from collections import Counter
from enum import IntEnum

from gangline.formats import fields as f
from gangline.formats.hippo import messages as m
from gangline.formats.hippo.requests import Application, Request, take_native, take_request
from gangline.model import limits
from gangline.model.validation import Problem

Preference = IntEnum("Preference", "PREF_ANY PREF_PREFER PREF_BETTERNOT PREF_PROHIBIT", start=0)
_NO_COUNTERPART = {
    "release": "slots are released by cancelling their job",
    "reserveSlot": "there are no reservations",
    "slotPayloads": "is not used",
}
_STATUS = "lastAllocateRequest"
_MOST_SHARED = 4 * limits.FILE_VALUES


def is_hippo(document: object) -> bool:
    """A job file has a name, and what it may `require` is labels."""
    if not isinstance(document, dict) or document.get("name") is not None:
        return False
    if (fields := f.Fields(document, [])).has("name"):  # in another spelling
        return False
    required = fields.take("require", f.items, [])
    telling = ("applicationId", "tag", "options", _STATUS)
    return any(map(fields.has, telling)) or any(isinstance(each, dict) for each in required)


def take_requests(fields: f.Fields) -> list[Request]:
    """From an allocate request, an application's status, or one request."""
    if fields.has(_STATUS):
        # The rest of a status is what Hippo answered, which asks for nothing.
        return take_requests(m.inner(fields, _STATUS))
    if fields.has("tag") or fields.has("options") or fields.has("count"):
        requests = [take_request(fields, Application("", "default", {}, {}, []))]
    else:
        application = _take_application(fields)
        if not fields.has("require"):
            fields.complain("require", "is required")
        requests, shared = [], _shared_values(application)
        for each in m.repeated(fields, "require"):
            requests.append(take_request(each, application))
            if shared * len(requests) > _MOST_SHARED:
                fields.complain(
                    "require", f"its tags expand past the limit of {_MOST_SHARED:,} values"
                )
                return []
    fields.finish()
    for name, times in Counter(each.name for each in requests).items():
        if times > 1 and not fields.problems:
            fields.complain("require", f"{times} requests have the tag of {name}")
    return requests


def in_order(requests: list[Request]) -> list[Request]:
    """Among jobs of one priority the first to be submitted goes first."""
    return sorted(requests, key=lambda request: request.minor_priority)


def _shared_values(application: Application) -> int:
    """Every tag gets a copy of these, which is a way for a small file to expand."""
    shared = [application.prohibited.get(""), *application.native.values()]
    return sum(len(each) for each in shared if isinstance(each, list | dict))


def _take_application(fields: f.Fields) -> Application:
    notes: m.Notes = []
    prohibited: dict[str, list[str]] = {}
    for each in m.repeated(fields, "preferenceDesc"):
        host = m.host_of(each.need("slaveAddress", f.word, ""))
        tag = each.take("resourceTag", f.word, "")
        kind = each.take("type", m.enum(Preference), Preference.PREF_ANY)
        if kind is Preference.PREF_PROHIBIT:
            prohibited.setdefault(tag, []).append(host)
        elif kind:
            notes.append(Problem(kind.name, "hosts cannot be favoured, only labels"))
        each.take("userDefined", f.flag, True)
        unused = dict.fromkeys(("diskName", "workDirTag"), "does not narrow a preference")
        m.pass_over(each, notes, unused | {"leaseMs": "a prohibition lasts as long as the job"})
    m.pass_over(fields, notes, _NO_COUNTERPART)
    return Application(
        fields.take("applicationId", f.word, ""),
        fields.take("queue", f.word, "") or "default",
        take_native(fields),
        prohibited,
        list(dict.fromkeys(notes)),
    )
