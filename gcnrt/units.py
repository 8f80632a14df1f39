"""Numbers and names as people read them."""


def duration(us: float | None) -> str:
    if us is None:
        return "-"
    value, unit = (us / 1e6, "s") if us >= 1e6 else (us / 1e3, "ms") if us >= 1e3 else (us, "µs")
    return f"{figure(value)} {unit}"


def size(count: int) -> str:
    value, unit = next((count / 2**bits, unit) for bits, unit in _SIZES if count >= 2**bits or bits == 10)
    return f"{figure(value)} {unit}"


def figure(value: float) -> str:
    """About three significant digits."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def share(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"


def ratio(value: float | None) -> str:
    return "-" if value is None else f"{figure(value)}×"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def printable(text: object) -> str:
    """One line of text, with line breaks and terminal control codes spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


_SIZES = ((30, "GiB"), (20, "MiB"), (10, "KiB"))
