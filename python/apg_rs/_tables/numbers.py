"""Numbers as people write them: with a currency, a unit, brackets or marks between thousands."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from apg_rs._base.record import Record

PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
#: The units of a duration, which counts in seconds, and of True and False.
DURATION = "duration"
TRUTH = "truth"

#: Fewer cells than this share of those like 1,250 may be typing slips, and decide nothing.
MIN_DECIDING_SHARE = 0.03
#: A pattern of those, without a unit.
DOUBTFUL = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"

_MAX_CHARACTERS = 400
_LARGE_WHOLE = 100
_CURRENCY = r"(?:[A-Z]{0,2}\$|[£¥¢€₹₩₽₺₪฿₫₴₦₱]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK)"
_AMOUNT = re.compile(
    rf"""(?P<before> [-+(]? \ ? (?P<currency> {_CURRENCY})? \ ? [-+(]? )
    (?P<digits> [.,]? \d (?: [.,'\ ]? \d )*+ \.? ) (?P<exponent> [eE] [-+]? \d+ )?
    (?: (?P<factor> [kKM] | (?<=\d) (?(currency) (?: bn | [bBm] ) | (?!)) ) \b )?
    (?P<inner> \) )? \ ?
    (?P<unit> {_CURRENCY} | % | °? [^\W\d_]{{1,12}} (?: [23] | /[^\W\d_]+ | \. )? | ° )?
    (?P<after> [-)] )?""",
    re.VERBOSE,
)
#: With a decimal point. The groups of two are India's.
_DIGITS = re.compile(r"(\d*|[1-9]\d{0,2}(?P<mark>[,' ])(\d{2,3}(?P=mark))*\d{3})(\.\d*)?")
#: As pandas and Python write one.
_DURATION = re.compile(r"(-?\d+) days?(?:,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
_POWER = re.compile(r"\d[²³]")
_FACTORS = {"": 1.0, "k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9}
_TRUTHS = {"false": 0.0, "true": 1.0}
_SWAPPED_MARKS = str.maketrans(",.", ".,")
_PLAINER = str.maketrans("−\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


class Amount(NamedTuple):
    """A cell's value with either decimal mark. Under a mark that cannot be meant, it is None."""

    with_point: float | None
    with_comma: float | None
    unit: str = ""
    #: Whether it has letters, as 1st and 2XL do too.
    has_letters: bool = False

    def value(self, decimal_comma: bool) -> float:
        """With that mark, if it can be meant."""
        values = [value for value in (self.with_point, self.with_comma) if value is not None]
        return values[-1 if decimal_comma else 0]

    @property
    def is_doubtful(self) -> bool:
        """As 1,250 is."""
        return self.value(False) != self.value(True)

    def suits(self, decimal_comma: bool) -> bool:
        return (self.with_comma if decimal_comma else self.with_point) is not None


def amount_in(text: str) -> Amount | None:
    """None for text that is no number."""
    if len(text) > _MAX_CHARACTERS or _POWER.search(text):
        return None
    may_be_grouped = text[-4:-3] == "."
    if PLAIN_NUMBER.fullmatch(text) and not may_be_grouped:
        return Amount(float(text), None if "." in text else float(text))
    text = unicodedata.normalize("NFKC", text).translate(_PLAINER)
    if (truth := _TRUTHS.get(text.lower())) is not None:
        return Amount(truth, truth, TRUTH, True)
    if found := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, found.groups("0"))
        seconds += 60 * (minutes + 60 * (hours + 24 * days))
        return Amount(seconds, seconds, DURATION)
    found = _AMOUNT.fullmatch(text)
    if not found or text.count("(") != text.count(")") or text.count("(") > 1:
        return None
    is_negative = "(" in text or "-" in found["before"] or found["after"] == "-"
    factor = _FACTORS[(found["factor"] or "").lower()] * (-1 if is_negative else 1)
    with_point, with_comma = (
        factor * float(re.sub("[,' ]", "", digits) + (found["exponent"] or ""))
        if _DIGITS.fullmatch(digits)
        else None
        for digits in (found["digits"], found["digits"].translate(_SWAPPED_MARKS))
    )
    if with_point is None and with_comma is None:
        return None
    unit = (found["currency"] or "") + (found["unit"] or "")
    has_letters = not is_currency(unit) and any(map(str.isalpha, unit + (found["factor"] or "")))
    return Amount(with_point, with_comma, _singular(unit), has_letters)


def _singular(unit: str) -> str:
    """Also in lower case, unless the case may tell it from another, as in mW and MW."""
    unit = unit.lower() if unit[1:].islower() else unit
    return unit.rstrip(".").removesuffix("s") if unit.islower() and unit[2:] else unit


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def shows_decimal_comma(amounts: Iterable[Amount | None]) -> bool | None:
    """By a column's cells that only one decimal mark can read. None if they are too few."""
    found = [amount for amount in amounts if amount]
    votes = sum(amount.suits(True) - amount.suits(False) for amount in found)
    doubts = sum(amount.is_doubtful for amount in found)
    return votes > 0 if abs(votes) > MIN_DECIDING_SHARE * doubts else None


def has_points_between_thousands(amounts: Iterable[Amount | None]) -> bool:
    """Whether a column has such as 950 beside 1.250, which no one writes to the same precision."""
    sizes = [(abs(amount.value(False)), abs(amount.value(True))) for amount in amounts if amount]
    dotted = sum(point < comma for point, comma in sizes)
    wholes = sum(_LARGE_WHOLE <= point == comma for point, comma in sizes)
    return dotted > 0 and wholes > MIN_DECIDING_SHARE * dotted


def usual_unit(amounts: Iterable[Amount | None], counts: Iterable[int]) -> str:
    """That of most cells, or any currency."""
    units = Counter[str]()
    for amount, count in zip(amounts, counts, strict=True):
        if amount and (amount.unit or amount.value(False)):
            units[amount.unit] += count
    if any(map(is_currency, units)):
        del units[""]
    return max(sorted(units), key=units.__getitem__, default="")


@dataclass(frozen=True)
class NumberFormat(Record):
    """How a column writes its numbers. They count as written: 8.9% is 8.9."""

    #: How its training rows were read, if they had such as 1,250.
    decimal_comma: bool | None = None
    unit: str = ""

    def takes(self, unit: str) -> bool:
        """A bare number could be a share or a percentage, and a duration in any unit."""
        if not self.unit:
            return unit in ("", TRUTH) or is_currency(unit)
        return unit == self.unit or (not unit and self.unit not in ("%", DURATION))
