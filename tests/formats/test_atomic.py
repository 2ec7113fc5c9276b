from pathlib import Path

from truestack.formats.atomic import replacing


def test_a_descriptor_is_written_to_even_if_it_leads_to_a_file(tmp_path):
    with (tmp_path / "redirected").open("w+") as held:
        with replacing(Path(f"/dev/fd/{held.fileno()}")) as out:
            out.write_text("whole")
        assert held.read() == "whole"


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "profile"
    path.touch(mode=0o600)
    with replacing(path) as scratch:
        scratch.write_text("secret")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("secret", 0o600)
