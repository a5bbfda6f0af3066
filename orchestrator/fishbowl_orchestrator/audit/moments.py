"""A point in time, as a person types it."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

AGE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw]|(?:sec|second|min|minute|hr|hour|day|week)s?)(?: ago)?")
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
CLOCK = re.compile(r"(?:^| )(?:at )?(\d{1,2})(?=:|\s?[ap]m)(?::(\d\d))?(?::(\d\d))? ?([ap]m)?$")
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# 01/02/2027 is not among them, since it means two things.
DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def moment(text: str, now: datetime | None = None) -> float:
    """In local time unless it names a zone. With no day or no year, it is the latest such time that has passed."""
    now = now or datetime.now()  # noqa: DTZ005
    words = " ".join(text.lower().replace(",", " ").split())
    if age := AGE.fullmatch(words):
        return now.timestamp() - float(age[1]) * UNITS[age[2][0]]
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.upper()).timestamp()
    with suppress(ValueError, OverflowError):
        clock = CLOCK.search(words)
        days = _days(words[: clock.start()] if clock else words, now)
        times = [datetime.combine(day, _time(clock) if clock else time()) for day in days]
        if times:
            return next((one for one in times if one <= now), times[0]).timestamp()
    raise ValueError(f"{text!r} is not an age such as 2h, or a time such as 9am, yesterday 22:00 or 2027-01-31")


def _time(clock: re.Match[str]) -> time:
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    if clock[4] and not 1 <= hour <= 12:
        raise ValueError
    return time(hour % 12 + 12 * (clock[4] == "pm") if clock[4] else hour, minute, second)


def _days(words: str, now: datetime) -> list[datetime]:
    """The days that these words could mean, latest first."""
    ago = {"": [0, 1], "today": [0], "yesterday": [1]}
    for number, name in enumerate(WEEKDAYS):
        ago[name] = ago[name[:3]] = [back := (now.weekday() - number) % 7, back + 7]
    days = [now - timedelta(days=back) for back in ago.get(words, ())]
    for spelling in (words, f"{words} {now.year}", f"{words} {now.year - 1}"):
        for form in DATES:
            with suppress(ValueError):
                days.append(datetime.strptime(spelling, form))  # noqa: DTZ007
    return days
