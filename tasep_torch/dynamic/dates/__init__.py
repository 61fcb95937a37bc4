"""Dates in place of times.

`calendar` puts them on the ODE's clock, `reading` takes them in any form, and `spellings` reads those that are text.
pandas is imported only once a date has been met.
"""

from .calendar import Calendar, Dates, are_dates, on_clock

__all__ = ["Calendar", "Dates", "are_dates", "on_clock"]
