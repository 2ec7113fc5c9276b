"""The frame analyser behind `frame_flow`. It knows two processors and no runtime.

`analyser.pyx` is compiled from these parts, each of which uses only those above it:

    vector.pxi          arrays whose every index is checked
    instruction.pxi     what an instruction is reduced to
    decode_*.pxi        bytes to instructions
    facts.pxi           what registers and stack slots hold, and how instructions change that
    paths.pxi           carries facts along every path, until they no longer change
    exits.pxi           finds a lost return address, backwards from the exits
    gaps.pxi            infers frames for code that no branch leads to
    rows.pxi            reduces it all to one row for each change of frame
    ahead.pxi           finds a frame from the way out of it, where no function start is known
    inspection.pxi      shows the working, to tools and tests
"""
