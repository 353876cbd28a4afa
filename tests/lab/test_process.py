import psutil
import pytest

from perdure.lab import LabError
from perdure.testing import eventually


def test_a_process_is_frozen_stopped_and_started_again(lab):
    with lab.spawn("sleeper", ["sh", "-c", "echo $WORD; exec sleep 600"], {"WORD": "up"}) as process:
        eventually(lambda: process.log() == "up\n")
        with pytest.raises(LabError, match="already running"):
            lab.spawn("sleeper", ["true"])
        for change, stopped in ((process.freeze, True), (process.thaw, False), (process.freeze, True)):
            change()
            eventually(lambda want=stopped: (psutil.Process(process.pid).status() == psutil.STATUS_STOPPED) == want)
        assert process.stop() == -15

        process.start()
        eventually(lambda: process.log() == "up\nup\n")
    assert not process.running


def test_a_process_that_ignores_sigterm_is_killed(lab):
    process = lab.spawn("deaf", ["sh", "-c", "trap '' TERM; echo deaf; sleep 600"])
    eventually(process.log)
    assert process.stop(timeout=0.1) == -9


def test_a_missing_command_is_named(lab):
    with pytest.raises(LabError, match="no-such-command is not an executable"):
        lab.spawn("missing", ["no-such-command"])
