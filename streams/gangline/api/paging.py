"""Lists in pages. A page begins after a key, so rows that come and go never shift the others."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from gangline.api.contract import Key, whole
from gangline.api.http import count, reply
from gangline.formats import fields as f

T = TypeVar("T")
PAGE, LARGEST_PAGE = 1000, 10_000

LIMIT = {"limit": Key(whole(1, LARGEST_PAGE), f"The most rows in a page; {PAGE:,} by default.")}
PAGING = LIMIT | {"after": Key(str, "Where the page begins, as the last page's `Link` gives it.")}
LINK = {"Link": 'The next page, as `<?QUERY>; rel="next"`. The last page has none.'}


def take_limit(query: f.Fields) -> int:
    return query.take("limit", f.within(count, 1, LARGEST_PAGE), PAGE)


def with_link(response: Response, request: Request, **following: str) -> Response:
    query = urlencode(dict(request.query_params) | following)
    response.headers["Link"] = f'<?{query}>; rel="next"'
    return response


class Page:
    def __init__(self, request: Request, query: f.Fields) -> None:
        self._request = request
        self._limit, self._after = take_limit(query), query.take("after", f.text, None)

    def reply(
        self,
        items: Sequence[T],
        key: Callable[[T], str],
        row: Callable[[T], object] = lambda item: item,
        order: Callable[[str], Any] = str,
    ) -> Response:
        """The items are sorted by the `order` of their keys, no two of which are the same."""
        first = 0
        if self._after is not None:
            first = bisect_right(items, order(self._after), key=lambda item: order(key(item)))
        shown = items[first : first + self._limit]
        response = reply([row(item) for item in shown])
        if first + self._limit < len(items):
            return with_link(response, self._request, after=key(shown[-1]))
        return response
