"""Points in time, as Go reads RFC 3339."""

import re

TIME = r"(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,]\d+)?(?:Z|[+-](\d\d):(\d\d))"


def is_timestamp(text: str) -> bool:
    from calendar import monthrange

    if not (match := re.fullmatch(TIME, text, re.ASCII)):
        return False
    year, month, day, hour, minute, second, zone_hour, zone_minute = map(int, match.groups("0"))
    is_date = 1 <= month <= 12 and 1 <= day <= monthrange(year or 2000, month)[1]
    return is_date and hour < 24 and minute < 60 and second < 60 and zone_hour <= 24 and zone_minute <= 60
