"""Amounts. Booked ones are integers of billionths; written ones are plain decimal strings."""

from decimal import Decimal, InvalidOperation

from routingplane.core.language import Phrase

NANO = 10**9
MAX_AMOUNT = 10**9
Amount = str | int | float


def plain(value: Amount | Decimal, field: str, places: int = 24) -> str:
    """The canonical spelling of a written amount: no exponent, no trailing zeros."""
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        raise ValueError(Phrase("`{field}` must be a decimal number such as 2.5", field=field)) from None
    if not number.is_finite() or not 0 <= number <= MAX_AMOUNT:
        raise ValueError(Phrase("`{field}` must be between 0 and {limit:,}", field=field, limit=MAX_AMOUNT))
    if not number:
        return "0"
    # The exponent is checked first, since spelling out 1e-999999999 would take a gigabyte.
    if number.adjusted() >= -places:
        whole, _, fraction = format(number, "f").partition(".")
        if len(fraction := fraction.rstrip("0")) <= places:
            return f"{whole}.{fraction}" if fraction else whole
    raise ValueError(Phrase("`{field}` may have at most {places} decimals", field=field, places=places))


def scaled(amount: str, places: int) -> int:
    """A canonical amount as an integer of 10**-places, exactly."""
    whole, _, fraction = amount.partition(".")
    return int(whole + fraction.ljust(places, "0"))


def to_nanos(value: Amount | Decimal, field: str = "amount") -> int:
    return scaled(plain(value, field, 9), 9)


def spell(nanos: int) -> str:
    whole, fraction = divmod(abs(nanos), NANO)
    text = f"{whole}.{fraction:09d}".rstrip("0") if fraction else str(whole)
    return f"-{text}" if nanos < 0 else text


def spell_known(nanos: int | None) -> str | None:
    return None if nanos is None else spell(nanos)
