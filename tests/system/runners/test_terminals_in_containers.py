import socket
import termios

from tests.cluster.test_terminals import Screen, forwarding
from tests.support.cluster import eventually, free_port
from tests.system.runners import test_through_the_cli as shared

pytestmark = shared.pytestmark
cluster, ann = shared.cluster, shared.ann


def test_a_terminal_in_a_new_container_can_serve_a_forwarded_port(ann, podman, users):
    port = free_port()
    asked = ("run", "-it", "--name=box", f"--image={podman[1]}", "--workdir=/tmp", "--", "sh")
    with Screen(ann, *asked) as screen:
        screen.type("echo uid=$(id -u) $(ls -d /usr 2>&1)\n")
        screen.expect(f"uid={users[0].pw_uid} ls: /usr: No such file")
        termios.tcsetwinsize(screen.master, (40, 120))
        screen.type("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done\n")
        screen.type(f"nc -ll -p {port} -e echo hello &\n")
        screen.await_shell()
        with forwarding(ann, "box", port) as (local, _):

            def greeting():
                with socket.create_connection(("127.0.0.1", local)) as connection:
                    return connection.recv(99)

            assert eventually(greeting, 20) == b"hello\n"
        screen.type("exit 0\n")
        assert screen.ends() == 0
    assert ann.json("show", "box")["state"] == "succeeded"
