"""`python -m xview_localizer` is `xview`."""

from xview_localizer.cli import main

main()
