"""The matchers, by name. Each is imported only when chosen, with whatever it depends on."""

from pkgutil import resolve_name

from xview_localizer.config import Config
from xview_localizer.errors import ConfigError
from xview_localizer.match import Matcher

METHODS = {
    "footprint": "xview_localizer.matchers.footprint:FootprintMatcher",
}


def make_matcher(config: Config) -> Matcher:
    if config.method not in METHODS:
        raise ConfigError(f"there is no method {config.method!r}; choose {' or '.join(METHODS)}")
    matcher: Matcher = resolve_name(METHODS[config.method])(config)
    return matcher
