"""The part of ClickHouse's HTTP interface that the tests use, over the embedded engine.

usage: clickhouse_front.py DIRECTORY CERTIFICATE KEY

DIRECTORY holds the files `port` and `password`, and gets `data` and `pid`. HTTP is on
the port, and HTTPS on the next. Each request has a session of its own, and they run at
once. Unlike a server, this has no compression and no grants, and ignores query ids.
"""

import os
import re
import ssl
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb.state.sqlitelike import connect

# Parameters of the HTTP interface, which the engine would refuse as unknown settings.
NOT_SETTINGS = ("query_id", "wait_end_of_query")


def quoted(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


class Front(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port: int, data: Path, passwords: dict[str, str]) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.data = data
        self.passwords = passwords

    def run(self, sql: str, parameters: dict[str, str]) -> bytes:
        output = parameters.pop("default_format", "TabSeparated")
        database = parameters.pop("database", "default")
        settings = [
            quoted(name, "`") + " = " + quoted(value, "'")
            for name, value in parameters.items()
            if name not in NOT_SETTINGS
        ]
        with connect(str(self.data)) as session:
            session.query("USE " + quoted(database, "`"))
            if settings:
                session.query("SET " + ", ".join(settings))
            return bytes(session.query(sql, output).bytes())


class Handler(BaseHTTPRequestHandler):
    server: Front
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # Buffered, so that a reply's head and body leave together.
    wbufsize = 1 << 16

    def handle(self) -> None:
        # Tests hang up, and refuse the certificate, on purpose.
        with suppress(OSError):
            super().handle()

    def do_POST(self) -> None:
        # A body that ends early is run as far as it came, as some servers do.
        sql = self.rfile.read(int(self.headers["Content-Length"])).decode()
        user = self.headers.get("X-ClickHouse-User", "default")
        if self.server.passwords.get(user) != self.headers.get("X-ClickHouse-Key", ""):
            error = f"Code: 516. DB::Exception: {user}: Authentication failed"
            self.fail(HTTPStatus.FORBIDDEN, error)
            return
        parameters = parse_qsl(urlsplit(self.path).query, keep_blank_values=True)
        try:
            body = self.server.run(sql, dict(parameters))
        except RuntimeError as error:
            self.fail(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
        else:
            self.reply(HTTPStatus.OK, body, {})

    def fail(self, status: HTTPStatus, error: str) -> None:
        code = re.match(r"Code: (\d+)", error)
        headers = {"X-ClickHouse-Exception-Code": code[1]} if code else {}
        self.reply(status, error.encode(), headers)

    def reply(self, status: HTTPStatus, body: bytes, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def main(directory: Path, certificate: Path, key: Path) -> None:
    port = int((directory / "port").read_text())
    password = (directory / "password").read_text().strip()
    data = directory / "data"
    # The engine lives as long as one of its sessions.
    with connect(str(data)) as session:
        session.query("CREATE DATABASE IF NOT EXISTS hotcount")
        plain = Front(port, data, {"default": ""})
        secure = Front(port + 1, data, {"hotcount_tls": password})
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        secure.socket = context.wrap_socket(
            secure.socket, server_side=True, do_handshake_on_connect=False
        )
        threading.Thread(target=secure.serve_forever, daemon=True).start()
        (directory / "pid").write_text(f"{os.getpid()}\n")
        plain.serve_forever()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
