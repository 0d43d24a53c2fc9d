"""An HTTP server that Retainer calls."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    # Errors show the address, so it must hold no password.
    if not is_whole or "@" in url or not all("!" <= letter <= "~" for letter in url):
        raise ValueError("write it as https://host:port/path, without a user or password")
    return url


Url = Annotated[str, AfterValidator(_checked)]


def check_encryption(url: str, *, has_tls: bool, needs_tls: bool) -> None:
    if urlsplit(url).scheme == "https":
        return
    if has_tls:
        raise ValueError("tls needs an address that starts with https://")
    if needs_tls:
        raise ValueError("credentials need an https:// address, or without_tls = true")
