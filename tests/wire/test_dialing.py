"""Whom a client trusts with its token."""

import contextlib
import http.server
import os
import threading

import pytest

from gangline.client import Client
from gangline.local.accounts import account_listener
from gangline.local.authority import own_certificate
from gangline.local.home import remote_url
from gangline.local.ports import Address
from gangline.model.access import with_pin
from gangline.model.base import Refused
from gangline.wire.dialing import Connection, fingerprint, peer_uid
from gangline.wire.settings import read_authority

TOKEN = "0123456789abcdef"


@contextlib.contextmanager
def serving(certificate, authority):
    """Yields its URL, and the Authorization headers that it has been sent."""
    heard = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.extend(self.headers.get_all("Authorization", []))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(authority if self.path == "/v1/authority" else b"{}")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = certificate.server_context().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}", heard
        finally:
            server.shutdown()


def test_a_token_goes_only_to_the_cluster_that_its_fingerprint_names(tmp_path):
    (tmp_path / "other").mkdir()
    ours, other = (own_certificate(each, ["127.0.0.1"]) for each in (tmp_path, tmp_path / "other"))
    pinned = with_pin(TOKEN, fingerprint(ours.authority()))
    for certificate, authority, token, problem in [
        (other, other.authority(), pinned, "is not the cluster that issued"),
        (other, ours.authority(), pinned, "cannot trust"),
        (ours, ours.authority(), TOKEN, "use a whole token"),
    ]:
        with serving(certificate, authority) as (url, heard), pytest.raises(Refused, match=problem):
            Client(url, token).status()
        assert heard == []
    with serving(own_certificate(tmp_path, ["127.0.0.1"]), ours.authority()) as (url, heard):
        assert Client(url, pinned).status() == {}
    assert len(heard) == 1
    with (
        serving(own_certificate(tmp_path, ["elsewhere"]), ours.authority()) as (url, _),
        pytest.raises(Refused, match="mismatch"),
    ):
        Client(url, pinned).status()


def test_an_authority_is_handed_out_without_a_key_that_shares_its_file(tmp_path):
    ours = own_certificate(tmp_path, ["head"])
    both = ours.key_file.read_text() + ours.authority_file.read_text()
    (tmp_path / "both.pem").write_bytes(both.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_authority(tmp_path / "both.pem") == ours.authority_file.read_text()
    with pytest.raises(Refused, match="not a certificate authority"):
        read_authority(ours.key_file)


@pytest.mark.parametrize("url", ["http://head", "http://127.0.0.1.example", "http://localhost@a"])
def test_no_token_is_saved_for_plain_http_beyond_this_host(url):
    with pytest.raises(Refused, match="unencrypted"):
        remote_url(url)


def test_a_socket_is_neither_taken_over_nor_trusted_in_an_open_folder(tmp_path):
    path = tmp_path / "run" / "api.sock"
    with account_listener(path):
        with Connection(f"unix:{path}", TOKEN).open_plain()[0] as connection:
            assert peer_uid(connection) == os.geteuid()
        with pytest.raises(Refused, match="another cluster serves"), account_listener(path):
            pass
        path.parent.chmod(0o1777)
        with pytest.raises(Refused, match="writable by others"):
            Connection(f"unix:{path}", TOKEN).connect()
    with pytest.raises(Refused, match="writable by others"), account_listener(path):
        pass


def test_an_address_to_listen_on_is_a_name_or_an_ip():
    assert Address.parse(" Head.Example. ") == ("0.0.0.0", "head.example")
    assert Address.parse("[fd00::1]") == ("fd00::1", "fd00::1")
    for wrong in ("", "head:8420", "https://head", "a b"):
        with pytest.raises(Refused, match="--listen"):
            Address.parse(wrong)
