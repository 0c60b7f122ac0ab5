"""The matchers, by name. Each is imported only when chosen, with whatever it depends on."""

from collections.abc import Callable
from pkgutil import resolve_name

from xview_localizer.config import Config
from xview_localizer.errors import ConfigError
from xview_localizer.match import Matcher

METHODS = {
    "footprint": "xview_localizer.matchers.footprint:FootprintMatcher",
}


def matcher_class(method: str) -> Callable[[Config], Matcher]:
    if method not in METHODS:
        raise ConfigError(f"there is no method {method!r}; choose {' or '.join(METHODS)}")
    found: Callable[[Config], Matcher] = resolve_name(METHODS[method])
    return found
