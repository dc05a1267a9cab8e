"""Parses RFC 3339 timestamps as Go does."""

import re
from datetime import date

TIME = r"(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?:Z|([+-])(\d\d):(\d\d))"
DAYS_IN_400_YEARS = 146_097


def is_timestamp(text: str, any_zone: bool = False) -> bool:
    """Tells whether Go accepts the text. Older releases take any two digits for a zone's hours and minutes."""
    if instant(text) is None:
        return False
    return any_zone or text.endswith("Z") or (int(text[-5:-3]) <= 24 and int(text[-2:]) <= 60)


def instant(text: str) -> int | None:
    """Returns nanoseconds from a fixed point, since decoding drops the zone in which a time was written."""
    if not (match := re.fullmatch(TIME, text, re.ASCII)):
        return None
    *clock, fraction, sign, zone_hour, zone_minute = match.groups("0")
    year, month, day, hour, minute, second = map(int, clock)
    if hour > 23 or minute > 59 or second > 59:
        return None
    try:
        # Go has a year 0 and Python has none, but the calendar repeats.
        days = date(year % 400 + 400, month, day).toordinal() + year // 400 * DAYS_IN_400_YEARS
    except ValueError:
        return None
    offset = (int(zone_hour) * 60 + int(zone_minute)) * (-1 if sign == "-" else 1)
    return (((days * 24 + hour) * 60 + minute - offset) * 60 + second) * 10**9 + int(fraction[:9].ljust(9, "0"))
