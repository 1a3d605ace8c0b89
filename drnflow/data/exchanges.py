"""The exchanges that drnflow knows: their money, and how tickers say where they trade."""

from typing import NamedTuple


class Exchange(NamedTuple):
    """The exchanges of one country. A ticker means the same stock on all of them."""

    currency: str
    calendars: tuple[str, ...]  # market identifier codes
    suffixes: tuple[str, ...]  # after a dot, as in Yahoo's BP.L, Reuters' AAPL.O or Stooq's BP.UK
    names: tuple[str, ...]  # beside a ticker, as in Bloomberg's BP/ LN or Google's LON:BP


def _exchange(currency: str, calendars: str, suffixes: str, names: str) -> Exchange:
    """A row of the table below, where spaces separate the items of each list."""
    return Exchange(
        currency,
        calendars=tuple(calendars.split()),
        suffixes=tuple(suffixes.split()),
        names=tuple(names.split()),
    )


NEW_YORK = _exchange(
    "USD", "XNYS XNAS", "US N O OQ", "US UN UW UQ UR UA UP NYSE NASDAQ NYSEARCA NEW_YORK"
)
LONDON = _exchange("GBP", "XLON", "L UK LON", "LN LON LSE LONDON")
JOHANNESBURG = _exchange("ZAR", "XJSE", "JO", "SJ JSE")
EXCHANGES = (
    NEW_YORK,
    LONDON,
    JOHANNESBURG,
    _exchange("JPY", "XTKS", "T JP", "JP JT TYO TOKYO"),
    _exchange("CHF", "XSWX", "SW", "SW SE SWX"),
    _exchange("CAD", "XTSE", "TO", "CN CT TSX"),
    _exchange("AUD", "XASX", "AX", "AU AT ASX"),
    _exchange("NZD", "XNZE", "NZ", "NZ NZE"),
    _exchange("HKD", "XHKG", "HK", "HK HKG"),
    _exchange("CNY", "XSHG", "SS", "CG SHA"),
    _exchange("SGD", "XSES", "SI", "SP SGX"),
    _exchange("TWD", "XTAI", "TW", "TT TPE"),
    _exchange("KRW", "XKRX", "KS", "KS KP KRX"),
    _exchange("INR", "XBOM", "BO NS", "IN IB IS BOM NSE"),
    _exchange("BRL", "BVMF", "SA", "BZ BS"),
    _exchange("MXN", "XMEX", "MX", "MM BMV"),
    _exchange("SEK", "XSTO", "ST", "SS STO"),
    _exchange("NOK", "XOSL", "OL", "NO OSL"),
    _exchange("DKK", "XCSE", "CO", "DC CPH"),
    _exchange("PLN", "XWAR", "WA", "PW WSE"),
    _exchange("TRY", "XIST", "IS", "TI IST"),
    _exchange("EUR", "XETR XFRA", "DE F", "GR GY ETR FRA"),
    _exchange("EUR", "XPAR", "PA", "FP EPA"),
    _exchange("EUR", "XAMS", "AS", "NA AMS"),
    _exchange("EUR", "XBRU", "BR", "BB EBR"),
    _exchange("EUR", "XMIL", "MI", "IM BIT"),
    _exchange("EUR", "XMAD", "MC", "SM SQ BME"),
    _exchange("EUR", "XLIS", "LS", "PL ELI"),
    _exchange("EUR", "XDUB", "IR", "ID ISE"),
    _exchange("EUR", "XHEL", "HE", "FH HEL"),
    _exchange("EUR", "XWBO", "VI", "AV VIE"),
)
BY_CALENDAR = {code: each for each in EXCHANGES for code in each.calendars}
BY_SUFFIX = {suffix: each for each in EXCHANGES for suffix in each.suffixes}
BY_NAME = {name: each for each in EXCHANGES for name in (*each.names, *each.calendars)}


def named_exchange(text: str) -> Exchange | None:
    """The one that a cell names, such as XLON, NASDAQ or New York Stock Exchange Inc."""
    words = text.upper().split()
    if not words:
        return None
    return BY_NAME.get("_".join(words[:2])) or BY_NAME.get(words[0])
