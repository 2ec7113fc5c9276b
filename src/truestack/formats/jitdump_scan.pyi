from truestack.formats.jitdump import Record

def scan_loads(
    buffer: bytes, at: int, last_time: int, origin: int, loads: list[Record]
) -> tuple[int, int, int]: ...
