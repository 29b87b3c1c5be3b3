"""Dates and times as text, and as seconds since 1970. Those with a zone count in UTC."""

import itertools
import re
from datetime import UTC, datetime

_DAYS = "%Y/%m/%d|%Y.%m.%d|%Y-%m-%d|%d %b %Y|%d-%b-%Y|%d-%b-%y|%b %d, %Y|%d %B %Y|%B %d, %Y"
_DAYS += "".join(f"|%{a}{s}%{b}{s}%{y}" for a, b in ("dm", "md") for s in "/.-" for y in "Yy")
_CLOCKS = "|%H:%M|%H:%M:%S|%H:%M:%S.%f|%I:%M %p|%I:%M:%S %p"
#: As `strptime` takes them. The empty one stands for ISO 8601, which is always understood.
SPELLINGS = [
    " ".join(parts).strip()
    for parts in itertools.product(f"|{_DAYS}".split("|"), _CLOCKS.split("|"))
]
_TWO_NUMBERS = re.compile(r"\d\D+\d")
#: In seconds. A year is the Gregorian calendar's mean.
PERIODS = {"year": 31_556_952, "week": 604_800, "day": 86_400}


def seconds(text: str, spelling: str) -> float | None:
    """None if it is no date. A time by itself is on the first day of 1900."""
    try:
        is_iso = text[4:5] == text[7:8] == "-"
        moment = datetime.fromisoformat(text) if is_iso else datetime.strptime(text, spelling)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def spellings(texts: list[str]) -> list[str]:
    """Those that read all the texts, and differently. More than one means doubt."""
    if not _TWO_NUMBERS.search(texts[0][:40]):
        return []
    readings: dict[tuple[float | None, ...], str] = {}
    for spelling in SPELLINGS[:1] if seconds(texts[0], "") is not None else SPELLINGS:
        read = (seconds(text, spelling) for text in texts)
        reading = tuple(itertools.takewhile(lambda moment: moment is not None, read))
        if len(reading) == len(texts):
            readings.setdefault(reading, spelling)
    return list(readings.values())


def strays(texts: list[str]) -> list[str]:
    """Those that are no dates, if they are few and the rest are in ISO 8601."""
    are_like = [text for text in texts if text[4:5] == text[7:8] == "-"]
    good = {text for text in are_like if seconds(text, "") is not None}
    return [text for text in texts if text not in good] if 2 * len(good) > len(texts) else []
