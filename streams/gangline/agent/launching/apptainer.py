"""Containers through Apptainer, which runs as the user, like any other process of the replica."""

from gangline.agent.launching import mounts
from gangline.agent.launching.docker import check_reference
from gangline.agent.launching.order import Order
from gangline.model.programs import Mount

# Set in the container, and not in Apptainer's own processes.
INSIDE = "APPTAINER_CONTAINER"


def command_line(order: Order, verb: str, command: list[str], binds: list[Mount]) -> list[str]:
    container, engine = order.program.container, order.traces.engine
    assert container and order.hardware
    image = container.image
    if not image.startswith("/"):
        image = f"docker://{check_reference(image)}"
    # By default it would pass variables and arguments through a shell.
    words = ["--cleanenv", "--no-eval", "--no-mount=home,cwd", *map(mounts.option, binds)]
    words.append(f"--pwd={order.program.workdir or order.traces.home}")
    if order.hardware.nvidia:
        words.append("--nv")
    return [*engine.command, verb, *words, *engine.options, image, *command]


def environment(env: dict[str, str]) -> dict[str, str]:
    # It sets HOME itself, and warns of any attempt to.
    return {f"APPTAINERENV_{name}": value for name, value in env.items() if name != "HOME"}
