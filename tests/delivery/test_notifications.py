import os
import shutil
import subprocess

import pytest
from jeepney import HeaderFields, message_bus, new_method_return
from jeepney.io.blocking import open_dbus_connection

from sagaflow.delivery.notifications import command_for
from sagaflow.testing import say
from tests.support import until, write_files

HOSTILE = '--icon=x <b>"$(touch pwned)" \\n é'


@pytest.fixture
def desktop():
    """A notification server's connection to a private session bus."""
    if not (shutil.which("dbus-daemon") and shutil.which("notify-send")):
        pytest.skip("needs dbus-daemon and notify-send")
    with subprocess.Popen(
        ["dbus-daemon", "--session", "--nofork", "--print-address"], stdout=subprocess.PIPE, text=True
    ) as bus:
        os.environ["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
        try:
            with open_dbus_connection() as connection:
                connection.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
                yield connection
        finally:
            bus.kill()


def next_notification(desktop):
    while True:
        message = desktop.receive(timeout=60)
        match message.header.fields.get(HeaderFields.member):
            case "GetServerInformation":
                desktop.send(new_method_return(message, "ssss", ("test", "test", "1", "1.2")))
            case "GetCapabilities":
                desktop.send(new_method_return(message, "as", (["body", "body-markup"],)))
            case "Notify":
                desktop.send(new_method_return(message, "u", (1,)))
                return message.body[3:5]


def test_the_real_notify_send_carries_each_summary_once_and_as_text(own_engine, desktop):
    own_engine.client.paths.settings_file.write_text("install_hook = false")
    for summary, shown in ((HOSTILE, HOSTILE.replace("<b>", "&lt;b&gt;")), ("Second", "Second")):
        own_engine.script(say(summary))
        own_engine.run("hello-world")

        assert next_notification(desktop) == ("SagaFlow: hello-world DONE", shown)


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
