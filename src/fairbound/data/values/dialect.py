"""The options that settle what a file leaves open."""

from dataclasses import dataclass

from fairbound.checks import bad_setting, check_choice, check_whole


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a table was saved. An ordinary file needs none of this.

    Parameters
    ----------
    encoding : str
        Of a text file, by any name that Python knows. UTF-16 is known by its mark.
    separator : str, optional
        One character, or ``"tab"``. By default a comma, semicolon, tab, bar or spaces, as found.
    decimal : {".", ","}, optional
        The decimal mark, for numbers such as ``1,234`` that can be read either way.
    date_format : str, optional
        A `strptime` format, for dates such as ``01/02/2024`` that can be read either way.
    sheet : str, optional
        The name of a sheet, for a workbook that holds several tables.
    header_line : int, optional
        The line, counted from 1, that holds the column names.
    missing : tuple of str
        More ways to write a missing value, such as ``"unknown"`` or ``"-999"``.
    categories : tuple of str
        Columns that are text although they look like numbers or dates.

    Examples
    --------
    >>> Dialect(encoding="cp1252", decimal=",").decimal
    ','
    """

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    missing: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise bad_setting("encoding", "a name such as 'cp1252'", self.encoding) from None
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise bad_setting("separator", "one character or 'tab'", self.separator)
        check_choice("decimal", self.decimal, (".", ",", None))
        check_whole("header_line", 1 if self.header_line is None else self.header_line, least=1)
        for option in ("missing", "categories"):
            value = getattr(self, option)
            object.__setattr__(self, option, (value,) if isinstance(value, str) else tuple(value))


PLAIN = Dialect()
