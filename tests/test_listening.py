import socket

from gangline.local.ports import listen


def test_an_answer_in_two_writes_does_not_wait_for_an_acknowledgement():
    with (
        listen("127.0.0.1", 0, "--port") as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as served,
    ):
        assert served.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
