"""Refuses every connection and name look-up, except to loopback ports that a test opens."""

import socket

HOST = "127.0.0.1"


class SocketGuard:
    """Remembers what it refused, since a client library may swallow the error."""

    def __init__(self):
        self.ports, self.any_port, self.refused = set(), False, []

    def check(self, address):
        host, port = address[:2] if isinstance(address, tuple) else (address, None)
        if host != HOST or not (self.any_port or port in self.ports):
            self.refused.append(address)
            raise OSError(f"Tests must not use the network: {address!r}")

    def install(self, replace=setattr):
        def wrap(owner, name, address):
            real = getattr(owner, name)

            def guarded(*arguments, **options):
                self.check(address(*arguments, **options))
                return real(*arguments, **options)

            replace(owner, name, guarded)

        for name in "connect", "connect_ex", "sendto":
            wrap(socket.socket, name, lambda *arguments: arguments[-1])
        wrap(socket, "getaddrinfo", lambda host, port, *rest, **options: (host, port))
        for name in "gethostbyname", "gethostbyname_ex", "gethostbyaddr":
            wrap(socket, name, lambda host: (host, None))
