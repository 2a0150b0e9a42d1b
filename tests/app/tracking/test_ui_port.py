"""`partita ui` never announces a port on which another program listens."""

import socket
from urllib.request import urlopen

import pytest

from partita import InputError
from partita.tracking import ui_server
from partita.tracking.store_uri import resolve_tracking_uri
from support.processes import create_store


@pytest.fixture
def used_port():
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as listener:
        yield listener.getsockname()[1]


@pytest.mark.slow
def test_a_default_port_in_use_is_skipped_even_if_it_can_be_bound(used_port, monkeypatch):
    create_store()
    monkeypatch.setattr(ui_server, "_DEFAULT_PORT", used_port)
    # On macOS the bind succeeds beside a listener on all interfaces.
    bind = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda base_url: bind(base_url, reuse_port=True))
    with ui_server.serve_ui(resolve_tracking_uri(), None) as (base_url, _):
        assert not base_url.endswith(f":{used_port}")
        with urlopen(f"{base_url}/health") as response:
            assert response.read() == b"OK"


@pytest.mark.slow
def test_a_program_that_takes_the_port_during_start_up_is_not_announced(used_port, monkeypatch):
    create_store()
    monkeypatch.setattr(ui_server, "_find_free_port", lambda _: used_port)
    with (
        pytest.raises(InputError, match="did not start"),
        ui_server.serve_ui(resolve_tracking_uri(), None),
    ):
        pass


def test_a_requested_port_in_use_is_an_error(used_port, command):
    create_store()
    assert f"Cannot listen on port {used_port}" in command("ui", "--port", used_port, status=2).err
