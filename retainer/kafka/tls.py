"""A client's TLS context from its settings."""

import ssl

from retainer.schemas.errors import RetainerError
from retainer.settings.tls import Tls


def tls_context(tls: Tls, setting: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file)
    except ssl.SSLError as error:
        raise RetainerError(f"Setting {setting}: cannot load its files: {error}") from None
    return context
