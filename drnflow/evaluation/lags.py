"""Unused: the lags of a test follow from its number of days."""


class RememberedLags:
    def __init__(self, period: str = "", text: str | None = None) -> None:
        pass

    def __str__(self) -> str:
        return ""
