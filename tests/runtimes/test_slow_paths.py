import struct

from truestack.arch import AARCH64, X86_64
from truestack.runtimes.v8.processors import CONVENTIONS
from truestack.runtimes.v8.slow_paths import SlowPaths


def test_a_slow_path_leads_back_to_its_jump_through_others():
    code = bytes.fromhex(
        "0f8408000000"  # 0: je 14
        "0f8501000000"  # 6: jne 13
        "c3"  # 12: ret
        "90"  # 13: nop
        "0f8501000000"  # 14: jne 21
        "90"  # 20: nop
        "e9ecffffff"  # 21: jmp 6
    )
    paths = SlowPaths(X86_64, code, last_placed=12)
    assert [paths.origin(offset) for offset in (6, 12, 13, 14, 20, 25)] == [6, 12, 6, 0, 0, 0]


def test_a_detour_is_known_by_its_way_back():
    code = bytes.fromhex(
        "0f8502000000"  # 0: jne 8
        "90"  # 6: nop
        "c3"  # 7: ret
        "e800100000"  # 8: call
        "ebf7"  # 13: jmp 6
        "90"  # 15: nop
    )
    origin = CONVENTIONS[X86_64].detour_origin
    assert [origin(code, each, 7) for each in (7, 8, 12, 13, 15)] == [7, 0, 0, 0, 15]
    # A block with a row of its own keeps that position.
    assert origin(code, 12, row_start=8) == 12


def test_aarch64_has_four_kinds_of_jump():
    # b.eq, cbnz, tbz and b, each five instructions ahead; ret; three nops; b to the start.
    words = [0x540000A0, 0xB50000A0, 0x360000A0, 0x14000005, 0xD65F03C0, *[0xD503201F] * 3]
    paths = SlowPaths(AARCH64, struct.pack("<9I", *words, 0x17FFFFF8), last_placed=16)
    assert [paths.origin(offset) for offset in range(16, 36, 4)] == [16, 0, 4, 8, 12]


def test_a_detour_on_aarch64():
    # 0: b.hs 12; nop; ret; 12: blr x16; b 4; nop
    code = struct.pack(
        "<6I", 0x54000062, 0xD503201F, 0xD65F03C0, 0xD63F0200, 0x17FFFFFD, 0xD503201F
    )
    origin = CONVENTIONS[AARCH64].detour_origin
    assert [origin(code, each, 8) for each in (8, 12, 15, 16, 20)] == [8, 0, 0, 0, 20]
    assert origin(code, 16, 12) == 16


def test_calls_and_jumps_on_aarch64():
    # 0: blr x2; b.ne 16; br x16; bl 8; 16: bl 24
    code = struct.pack("<5I", 0xD63F0040, 0x54000061, 0xD61F0200, 0x97FFFFFF, 0x94000002)
    conventions = CONVENTIONS[AARCH64]
    calls = {offset: conventions.call_before(code, offset) for offset in range(25)}
    assert {offset: x.target for offset, x in calls.items() if x} == {4: None, 16: 8, 20: 24}
    assert list(conventions.jumps_past(code, 12)) == [(8, 16)]


def test_calls_on_x86_64():
    # 0: call 7; call rcx; 7: call [r13+0x10]; nop
    code = bytes.fromhex("e802000000 ffd1 41ff5510 90")
    calls = {offset: CONVENTIONS[X86_64].call_before(code, offset) for offset in (5, 7, 11, 12)}
    assert calls == {5: (7, False), 7: (None, False), 11: (None, True), 12: None}
