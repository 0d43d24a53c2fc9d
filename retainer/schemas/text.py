"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """With control characters escaped, so that an id cannot command a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
