"""Hosts and ports."""

import errno
import socket
from ipaddress import ip_address

from tallyward._errors import Unavailable

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def bind(host: str, port: int, flag: str) -> socket.socket:
    """A listening socket. `flag` is how the user can choose another port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            text = (
                f"Port {port} is already in use. Stop the program that has it, or choose another with {flag}."
            )
        else:
            text = f"Cannot listen on {join(host, port)}: {error.strerror}. Check --host and {flag}."
        raise Unavailable(text) from None
