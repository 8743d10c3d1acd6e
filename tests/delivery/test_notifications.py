import os
import shutil
import subprocess

import pytest

from sagaflow.delivery.notifications import command_for
from sagaflow.testing import say
from tests.support import until, write_files

HOSTILE = '--icon=x <b>"$(touch pwned)" \\n é'


@pytest.fixture
def bus(tmp_path):
    """A private session bus. The fixture's value is the file that records its notification calls."""
    if not all(map(shutil.which, ("dbus-daemon", "dbus-monitor", "dbus-test-tool", "notify-send"))):
        pytest.skip("needs dbus-daemon, dbus-monitor, dbus-test-tool and notify-send")
    record = tmp_path / "calls"
    daemon = subprocess.Popen(
        ["dbus-daemon", "--session", "--nofork", "--print-address"], stdout=subprocess.PIPE, text=True
    )
    os.environ["DBUS_SESSION_BUS_ADDRESS"] = daemon.stdout.readline().strip()
    with record.open("w") as file:
        monitor = subprocess.Popen(["dbus-monitor"], stdout=file)
    until(lambda: "NameLost" in record.read_text())
    server = subprocess.Popen(["dbus-test-tool", "echo", "--name=org.freedesktop.Notifications"])
    until(lambda: "org.freedesktop.Notifications" in record.read_text())
    yield record
    for process in (server, monitor, daemon):
        process.kill()
        process.communicate()


def test_the_real_notify_send_carries_the_summary_as_text(own_engine, bus):
    own_engine.client.paths.settings_file.write_text("install_hook = false")
    own_engine.script(say(HOSTILE))
    own_engine.run("hello-world")

    until(lambda: 'string "SagaFlow: hello-world DONE"' in bus.read_text() and "é" in bus.read_text())
    assert 'string "--icon=x &lt;b&gt;"$(touch pwned)" \\n é"' in bus.read_text()
    assert bus.read_text().count("member=Notify\n") == 1


def test_a_notifier_that_hangs_affects_no_run(own_engine, tmp_path):
    notifier = (
        write_files(tmp_path, {"notify-send": f"#!/bin/sh\ntouch {tmp_path}/called\nexec sleep 8"}) / "notify-send"
    )
    notifier.chmod(0o755)
    os.environ["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    own_engine.client.paths.settings_file.write_text("install_hook = false")
    own_engine.script(say("Hello"))
    own_engine.run("hello-world")
    until((tmp_path / "called").exists)

    assert own_engine.run("hello-world").status == "DONE"


def test_osascript_gets_the_text_as_an_argument_and_never_as_script():
    command = command_for("SagaFlow: demo DONE", HOSTILE, "darwin")

    assert command[-2:] == ["SagaFlow: demo DONE", HOSTILE]
    assert not any("touch" in word for word in command[:-1])
