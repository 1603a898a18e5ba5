import subprocess
import sys

import gangline.client


def test_every_name_is_there():
    assert all(getattr(gangline.client, name) for name in gangline.client.__all__)


def test_a_program_that_uses_only_the_api_loads_no_kafka():
    program = "import sys, gangline.client as c; c.connect(); sys.exit('aiokafka' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
