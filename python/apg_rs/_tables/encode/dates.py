"""Dates and times as people write them, and as seconds since 1970 on the local clock."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import NamedTuple

#: In seconds. A year is the Gregorian calendar's mean.
PERIODS = {"year": 31_556_952, "week": 604_800, "day": 86_400}
#: What databases and spreadsheets write for no date.
_PLACEHOLDERS = (
    "1753-01-01",
    "1899-12-30",
    "1899-12-31",
    "1900-01-01",
    "1970-01-01",
    "2099-12-31",
    "2999-12-31",
    "9999-01-01",
    "9999-12-31",
)
#: ISO 8601, which is always understood.
ISO = ""
#: A time with no date, which counts as on the first day of 1900.
CLOCK = "%H:%M"
#: A spreadsheet's count of days.
SERIAL = "serial"
#: As in 202401.
MONTH_NUMBER = "%Y%m"
#: The spellings that look like numbers.
NUMERIC_SPELLINGS = [SERIAL, "%Y%m%d", MONTH_NUMBER]
#: Of the day, as `strptime` takes them, with %q for a quarter. Any may have a time after it.
SPELLINGS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "/.-"),
    *(f"%{a}{mark}%{b}{mark}%{y}" for a, b in ("dm", "md") for mark in "/.-" for y in "Yy"),
    *(f"%y{mark}%m{mark}%d" for mark in "/.-"),
    *(f"%d{mark}%{month}{mark}%{y}" for mark in " -/" for month in "bB" for y in "Yy"),
    *(f"%{month} %d{mark} %Y" for month in "bB" for mark in (",", "")),
    *("%a, %d %b %Y", "%A, %B %d, %Y", "%d%b%Y", "%Y年%m月%d日"),
    *("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%YM%m", "%b %Y", "%B %Y", "%b-%Y", "%Y %b", "%Y-%b"),
    *("%b-%y", "%YQ%q", "%Y-Q%q", "%Y Q%q", "Q%q %Y"),
]
#: Two-digit years end here unless a column shows otherwise, as in POSIX.
USUAL_LAST_YEAR = 2068

_MAX_CHARACTERS = 60
#: The days that may show a column's spelling.
_PROBED_DAYS = 12
#: From 1927 to 2105.
_SERIAL_DAYS = (10_000, 75_000)
#: The latest date of a column lies at most this many years ahead.
_YEARS_AHEAD = 15
_EPOCH = datetime(1970, 1, 1)
_TIME = re.compile(
    r"""(?: ^ | ,?\ + | (?<=\d) T ) (?P<hour> [01]?\d | 2[0-3] ) : (?P<minute> [0-5]\d )
    (?: : (?P<second> [0-5]\d (?: \.\d+ )? ) )? (?: \s? (?P<half> [ap] ) \.? m \.? )?
    (?: \ ? (?P<zone> Z | UTC | GMT | (?P<hours> [-+]\d\d ) :? (?P<minutes> \d\d )? (?::\d\d)? ) )?
    $""",
    re.VERBOSE | re.IGNORECASE,
)
#: As in 13th and Sept.
_ORNAMENT = re.compile(r"(?<=\d)(st|nd|rd|th)\b|(?<=Sep)t\b")
_DATE_LIKE = re.compile(r"\d\D+\d|\d{4}|^\w{3}-\d\d$|^$")
#: pandas writes a week as its first and last day.
_ISO_DAY = re.compile(r"(\d{4}-(?:\d\d-\d\d|W\d\d(?:-\d)?))(?:/\d{4}-\d\d-\d\d|[T ]\d\d)?")


class Written(NamedTuple):
    """A cell, with its time of day read and its day still text."""

    day: str
    seconds: float = 0.0
    #: Seconds ahead of UTC, if it has a zone.
    offset: float | None = None


def split(text: str) -> Written:
    if len(text) > _MAX_CHARACTERS:
        return Written(text)
    if not (found := _TIME.search(text := _ORNAMENT.sub("", text))):
        return Written(text)
    hour, half = int(found["hour"]), found["half"]
    hour = hour % 12 + 12 * (half in "pP") if half else hour
    seconds = 3600 * hour + 60 * int(found["minute"]) + float(found["second"] or 0)
    hours, offset = found["hours"] or "+0", None
    if found["zone"]:
        offset = 3600.0 * int(hours) + 60 * int(hours[0] + (found["minutes"] or "0"))
    return Written(text[: found.start()], seconds, offset)


def day_start(day: str, spelling: str, last_year: int = USUAL_LAST_YEAR) -> float | None:
    """In seconds since 1970, or None if it is no date."""
    try:
        moment = _moment(day, spelling)
        if "%y" in spelling and not _ISO_DAY.fullmatch(day):
            moment = moment.replace(year=last_year - (last_year - moment.year) % 100)
    except ValueError:
        return None
    return (moment - _EPOCH).total_seconds()


def _moment(day: str, spelling: str) -> datetime:
    if len(day) > _MAX_CHARACTERS:
        raise ValueError(day)
    if found := _ISO_DAY.fullmatch(day):
        return datetime.fromisoformat(found[1] if "/" in day else day)
    if spelling == SERIAL and _SERIAL_DAYS[0] <= float(day) <= _SERIAL_DAYS[1]:
        return datetime(1899, 12, 30) + timedelta(seconds=round(float(day) * PERIODS["day"]))
    if "%q" in spelling:
        day, count = re.subn(r"Q([1-4])\b", lambda found: f"Q{3 * int(found[1]) - 2}", day)
        return datetime.strptime(day if count else "", spelling.replace("%q", "%m"))
    if spelling == "%Y%m%d" and not re.fullmatch(r"(1[89]|2[01])\d{6}", day):
        raise ValueError(day)
    if spelling == MONTH_NUMBER and not re.fullmatch(r"(19|20)\d{4}", day):
        raise ValueError(day)
    return datetime.strptime(day, "" if spelling == CLOCK else spelling)


def placeholders(starts: list[float]) -> list[float]:
    """Those of `_PLACEHOLDERS` that lie farther from the other days than those are apart."""
    marks = {day_start(day, ISO, USUAL_LAST_YEAR) for day in _PLACEHOLDERS}
    if len(others := [start for start in starts if start not in marks]) < 2:
        return []
    first, last = min(others), max(others)
    return [start for start in starts if max(first - start, start - last) > last - first]


def day_spelling(spelling: str) -> str:
    """Without the time of day, which older model files have in it."""
    return re.sub(r" ?%[HI].*", "", spelling) or (spelling and CLOCK)


def best_spellings(days: list[str], candidates: Iterable[str]) -> list[str]:
    """Those that read the most of the different `days`, and differently. Two mean doubt."""
    others = [day for day in days if not _ISO_DAY.fullmatch(day)]
    probed = others[:: len(others) // _PROBED_DAYS + 1]
    probed = [day for day in probed if _DATE_LIKE.search(day[:_MAX_CHARACTERS])]
    readings: dict[tuple[float | None, ...], str] = {}
    for spelling in (CLOCK, *candidates):
        if any(day_start(day, spelling) is not None for day in probed):
            readings.setdefault(tuple(day_start(day, spelling) for day in others), spelling)
    if not readings:
        return [ISO] if len(others) < len(days) else []
    fewest = min(reading.count(None) for reading in readings)
    best = {read: spelling for read, spelling in readings.items() if read.count(None) == fewest}
    spans = {spelling: _span(read) for read, spelling in best.items()}
    for spelling in [
        spelling for spelling in spans if spelling.startswith("%y") and len(spans) > 1
    ]:
        # The rarer order, with the year first, wins only if its dates lie much closer together.
        if all(
            other == spelling or span > 2 * spans[spelling] > 0 for other, span in spans.items()
        ):
            return [spelling]
        best = {read: other for read, other in best.items() if other != spelling}
    monthly = [spelling for read, spelling in best.items() if _is_monthly(read)]
    return monthly if len(monthly) == 1 else list(best.values())


def _span(starts: Iterable[float | None]) -> float:
    known = [start for start in starts if start is not None]
    return max(known) - min(known)


def month_of(seconds: float) -> int:
    """From 0 to 11."""
    return (_EPOCH + timedelta(seconds=seconds)).month - 1


def _is_monthly(starts: Iterable[float | None]) -> bool:
    """Whether they are one day of each month for over a year, which no one would type otherwise."""
    moments = [_EPOCH + timedelta(seconds=start) for start in starts if start is not None]
    return len(moments) > 12 and len({moment.day for moment in moments}) == 1


def last_year(days: Iterable[str], spelling: str) -> int:
    """Where two-digit years wrap round: in the middle of the widest gap between them."""
    starts = (day_start(day, spelling) for day in days if not _ISO_DAY.fullmatch(day))
    moments = (_EPOCH + timedelta(seconds=start) for start in starts if start is not None)
    if "%y" not in spelling or not (years := sorted({moment.year for moment in moments})):
        return USUAL_LAST_YEAR
    following = [*years[1:], years[0] + 100]
    gap, latest = max((after - year, year) for year, after in zip(years, following, strict=True))
    horizon = date.today().year + _YEARS_AHEAD
    return horizon - (horizon - latest) % 100 + gap // 2
