import re
import subprocess

from tests.support import dumps
from tests.support.command import TRUESTACK, truestack

AT = 0x1000


def write(tmp_path, *records):
    path = tmp_path / "jit-7.dump"
    path.write_bytes(dumps.header() + b"".join(records))
    return path


def test_rules_and_lines_stand_beside_their_instructions(tmp_path):
    path = write(tmp_path, dumps.lines(AT, [(10, 42), (11, 43)]), dumps.function("f", AT, 1))
    output = truestack("dump", path).stdout
    assert re.search(r"LOAD  f  address 0x1000  size 21", output)
    assert re.search(r"0  55 +push rbp +cfa=rsp\+8 ra=\[cfa-8\]\n", output)
    assert re.search(r"sub rsp, 0x10 +cfa=rsp\+16 rbp=\[cfa-16\] ra=\[cfa-8\]\n", output)
    assert re.search(r"dec rdi +source.toy:42\n +source.toy:43 \(at 0xb\)\n", output)
    assert "WRONG" not in output


def test_a_wrong_rule_and_data_are_marked(tmp_path):
    path = write(tmp_path, dumps.function("f", AT, 1, dumps.Body(b"\x53\x5b\xc3\x06", b"")))
    output = truestack("dump", path).stdout
    assert re.search(r"pop rbx +WRONG: the rule has cfa=rsp\+8, but the code has rsp\+16", output)
    assert re.search(r"3  06 +\(no instruction\)", output)


def test_every_whole_record_is_listed_with_the_damage_in_its_place(tmp_path):
    first = dumps.function("f", AT, 1)
    later = (dumps.move(AT, 2 * AT, 21, 1), dumps.record(9, bytes(8)), dumps.record(3, bytes(8)))
    path = write(tmp_path, first, b"\xff" * 40, *later, first[:50])
    output = truestack("dump", "--no-code", path).stdout
    parts = re.findall(r"^ *(\d+)  ([A-Z_]+)", output, re.MULTILINE)
    kinds = "HEADER UNWINDING_INFO LOAD DAMAGE MOVE UNKNOWN CLOSE DAMAGE"
    assert [kind for _, kind in parts] == kinds.split()
    assert int(parts[3][0]) == 40 + len(first)
    assert "push" not in output


def test_one_function_can_be_chosen(tmp_path):
    path = write(tmp_path, dumps.function("first", AT, 1), dumps.function("second", 2 * AT, 2))
    output = truestack("dump", path, "--function", "sec").stdout
    assert (output.count("UNWINDING_INFO"), "second" in output, "first" in output) == (
        1,
        True,
        False,
    )
    assert "no function" in truestack("dump", path, "--function", "third", status=1).stderr


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    path = write(tmp_path, *(dumps.function("f", AT * n, n) for n in range(1, 500)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*TRUESTACK, "dump", path], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
