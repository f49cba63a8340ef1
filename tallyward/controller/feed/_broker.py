"""Where a broker is, and how to prove who we are. No message here repeats the URL: it may hold a password."""

import os
import ssl
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from tallyward._addresses import join
from tallyward._config import FILE_NAME, MqttConfig
from tallyward._errors import InvalidInput

_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    embedded: bool = False

    def __str__(self) -> str:
        return f"the MQTT broker at {join(self.host, self.port)}"


def read_broker(url: str, config: MqttConfig) -> Broker:
    """It reads files, so call it in a thread."""
    malformed = InvalidInput(
        "--mqtt must be `embedded`, or a URL such as mqtt://HOST:1883 or mqtts://USER:PASSWORD@HOST.",
        suggestion="Percent-encode any of / ? # @ in a password, or put it in TALLYWARD_MQTT_PASSWORD.",
    )
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", _PORTS[parts.scheme] if parts.port is None else parts.port
        host.encode("idna")
    except (ValueError, KeyError):
        raise malformed from None
    if parts.scheme not in _PORTS or not (host and port) or parts.path.strip("/") or set(url) & set("?#"):
        raise malformed
    # Taken out of the environment, so that the workers which this process starts do not inherit them.
    username, password = (os.environ.pop(f"TALLYWARD_MQTT_{part}", None) for part in ("USERNAME", "PASSWORD"))
    username = unquote(parts.username or "") or username or None
    password = unquote(parts.password or "") or password or None
    if password and not username:
        raise InvalidInput("The MQTT password needs a user name, in the URL or in TALLYWARD_MQTT_USERNAME.")
    if parts.scheme == "mqtt" and (config.ca or config.cert):
        raise InvalidInput(
            f"[mqtt] in {FILE_NAME} names TLS files, but mqtt:// is unencrypted. Use mqtts://."
        )
    return Broker(host, port, username, password, _tls(config) if parts.scheme == "mqtts" else None)


def _tls(config: MqttConfig) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.ca)
    except OSError as error:
        raise _unusable(f"mqtt.ca ({config.ca})", error, "PEM certificates") from None
    if config.cert:
        try:
            # With no password at all, OpenSSL would ask the terminal for one.
            context.load_cert_chain(config.cert, config.key, password="")
        except OSError as error:
            what = f"mqtt.cert ({config.cert}) with its key"
            raise _unusable(what, error, "a PEM certificate and its unencrypted key") from None
    return context


def _unusable(what: str, error: OSError, wanted: str) -> InvalidInput:
    reason = f"it is not {wanted}" if isinstance(error, ssl.SSLError) else error.strerror
    return InvalidInput(f"{FILE_NAME}: {what} cannot be used: {reason}.")
