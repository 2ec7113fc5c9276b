"""The JVM agent's file, as a full disk may leave it."""

from io import BytesIO
from types import SimpleNamespace

import pytest

from truestack.arch import X86_64
from truestack.model.reports import Reports
from truestack.model.source_versions import SourceTexts
from truestack.runtimes.jvm.agent_file import AgentFile

SOUND = b"method\ta0\tb0\tLa/B;\tsum\tB.java\t0:7 \ncompiled\t9\t1000\t1\ta0\t 1:a0:0\n\xc3"


@pytest.mark.parametrize(
    "damaged",
    [
        b"method\ta8\tb8\tLa/C;\tadd\n",
        b"method\ta8\tb8\tLa/C;\tadd\tC.java\t0:\n",
        b"compiled\t9\t2000\t1\ta0\t 1:a0\n\xc3",
        b"stub\t9\t2000\t-12\tx\n",
    ],
)
def test_damage_gives_a_warning_and_keeps_what_came_before(damaged):
    reports = Reports(SourceTexts())
    loaded, _ = AgentFile(
        SimpleNamespace(arch=X86_64, reports=reports, clock_offset=0), BytesIO(SOUND + damaged)
    ).read()
    assert [(frame.function.name, frame.line) for frame in loaded.code.frames(0)] == [
        ("a.B.sum", 7)
    ]
    assert ["damaged" in warning for warning in reports.warnings] == [True]
