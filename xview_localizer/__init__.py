"""Onboard localization against OpenStreetMap, from GNSS that is tens of metres off."""

from pkgutil import extend_path

# colcon generates `xview_localizer.msg` in another folder, which this one must not hide.
__path__ = extend_path(__path__, __name__)
__version__ = "0.1.0"
