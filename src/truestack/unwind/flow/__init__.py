"""The parts of the static analysis behind `frame_flow`."""
